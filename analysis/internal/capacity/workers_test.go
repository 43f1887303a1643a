package capacity

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestZeroJobsMeansOneForEachCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	for jobs, want := range map[int]int{0: 3, 1: 1, 5: 5} {
		work, _ := Workers(t.Context(), jobs)
		done, started := make(chan struct{}), 0
		for work.TryGo(func() error { <-done; return nil }) {
			started++
		}
		close(done)
		assert.NoError(t, work.Wait())
		assert.Equal(t, want, started, "jobs: %d", jobs)
	}
}
