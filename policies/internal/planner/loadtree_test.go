package planner

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/units"
)

func TestLoadTreeAgreesWithAList(t *testing.T) {
	const moments = 37
	random, tree, list := rand.New(rand.NewPCG(1, 1)), newLoadTree(moments), make([]units.Bytes, moments)
	for range 2000 {
		first := random.IntN(moments)
		end, size := first+random.IntN(moments+1-first), units.Bytes(random.IntN(21)-10)
		want := first
		for want < end && list[want] <= size {
			want++
		}
		require.Equal(t, want, tree.firstAbove(first, end, size))
		tree.add(first, end, size)
		for i := first; i < end; i++ {
			list[i] += size
		}
	}
}
