package random

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOwnArithmeticAgreesWithTheLibrary(t *testing.T) {
	r := New(1, 0)
	for range 10000 {
		x := 60 * r.Unit()
		require.InEpsilon(t, math.Exp2(x), exp2(x), 1e-8)
		require.InDelta(t, math.Log2(x), log2(x), 1e-8)
	}
}
