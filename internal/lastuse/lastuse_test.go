package lastuse_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/lastuse"
	"github.com/allocsim/allocsim/units"
)

func TestAgreesWithATableOfBytes(t *testing.T) {
	var m lastuse.Map[int]
	var table [128]int
	random := rand.New(rand.NewPCG(1, 0))
	for use := 1; use < 5000; use++ {
		extent := units.Extent{Address: units.Address(random.IntN(100)), Size: units.Bytes(1 + random.IntN(28))}
		if random.IntN(3) > 0 {
			m.Set(extent, use)
			for at := extent.Address; at < extent.End(); at++ {
				table[at] = use
			}
			continue
		}
		var got, want [128]int
		m.Take(extent, func(part units.Extent, use int) {
			for at := part.Address; at < part.End(); at++ {
				got[at] += use
			}
		})
		copy(want[extent.Address:], table[extent.Address:extent.End()])
		clear(table[extent.Address:extent.End()])
		require.Equal(t, want, got, "step %d", use)
	}
}
