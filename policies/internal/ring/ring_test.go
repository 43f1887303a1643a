package ring

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRingAgreesWithASlice(t *testing.T) {
	type item struct{ link Link[item] }
	var ring Ring[item]
	var twin []*item
	random := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		if len(twin) == 0 {
			require.Nil(t, ring.Oldest())
			require.Nil(t, ring.Newest())
		} else {
			require.Same(t, twin[0], ring.Oldest())
			require.Same(t, twin[len(twin)-1], ring.Newest())
		}
		if i := random.IntN(8); i < len(twin) {
			twin[i].link.Remove()
			twin = slices.Delete(twin, i, i+1)
		} else {
			added := &item{}
			ring.Push(&added.link, added)
			twin = append(twin, added)
		}
	}
}
