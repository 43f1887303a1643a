// Package random draws the same numbers on every platform. The last bits of math.Exp and math.Log
// differ between processors, and so does a product that the compiler fuses with a sum; so it has its
// own exp2 and log2, and wraps such products in float64(), which forbids the fusing.
package random

import (
	"math"
	"math/bits"
	"math/rand/v2"
)

// Stream is one sequence of random numbers.
type Stream struct{ source *rand.PCG }

// New returns one of the independent streams of a seed.
func New(seed int64, stream uint64) Stream {
	const spread = 0x9e3779b97f4a7c15
	return Stream{rand.NewPCG(uint64(seed)*spread, (stream+1)*spread)}
}

// Between returns a whole number from low to high, both included.
func (r Stream) Between(low, high int64) int64 {
	offset, _ := bits.Mul64(r.source.Uint64(), uint64(high-low+1))
	return low + int64(offset)
}

// Unit returns a number above 0 and at most 1.
func (r Stream) Unit() float64 { return float64(float64(r.source.Uint64()>>11+1) / (1 << 53)) }

// Exponential returns a number of mean 1.
func (r Stream) Exponential() float64 { return float64(-math.Ln2 * log2(r.Unit())) }

// LogRange maps shares from 0 to 1 onto a range, evenly on a logarithmic scale.
type LogRange struct {
	low, high int64
	octaves   float64
}

// NewLogRange returns the range from low to high, both included.
func NewLogRange(low, high int64) LogRange {
	return LogRange{low, high, log2(float64(high+1) / float64(low))}
}

// At returns the number at a share of the range.
func (l LogRange) At(share float64) int64 {
	return min(max(int64(float64(l.low)*exp2(float64(share*l.octaves))), l.low), l.high)
}

// exp2 is right to about nine digits.
func exp2(x float64) float64 {
	whole := math.Floor(x)
	y, sum := float64((x-whole)*math.Ln2), 0.0
	for _, factor := range [...]float64{
		1. / 3628800, 1. / 362880, 1. / 40320, 1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2, 1, 1,
	} {
		sum = float64(sum*y) + factor
	}
	return math.Ldexp(sum, int(whole))
}

// log2 is right to about nine decimals, and exact at powers of two.
func log2(x float64) float64 {
	fraction, exponent := math.Frexp(x)
	z, sum := (fraction-0.5)/(fraction+0.5), 0.0
	for _, factor := range [...]float64{1. / 17, 1. / 15, 1. / 13, 1. / 11, 1. / 9, 1. / 7, 1. / 5, 1. / 3, 1} {
		sum = float64(sum*float64(z*z)) + factor
	}
	return float64(exponent-1) + float64(float64(sum*z)*(2/math.Ln2))
}
