package planner

import (
	"cmp"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/tensorid"
	"github.com/allocsim/allocsim/units"
)

// TFLMAlignment is what TensorFlow Lite Micro rounds each size up to.
const TFLMAlignment = 16

// PlaceAsTFLM is the greedy planner of TensorFlow Lite Micro (TFLM), as of its commit 90b983c. Tensors
// with an offset from the model's offline plan keep it. The others go largest first, each to the
// lowest offset that is free throughout its life.
//
// Among equals the highest number goes first. Tensors have their numbers in their ids. Other buffers
// follow them in the order given, as TFLM's scratch buffers do.
func PlaceAsTFLM(buffers []Buffer) (offsets []units.Bytes, height units.Bytes, _ error) {
	if err := checkInput(buffers, Options{}); err != nil || len(buffers) == 0 {
		return nil, 0, err
	}
	buffers = slices.Clone(buffers)
	numbers := make([]int64, len(buffers))
	for i := range buffers {
		b := &buffers[i]
		b.Size = b.Size.RoundUp(TFLMAlignment)
		number, isTensor := tensorid.Number(b.ID)
		if numbers[i] = int64(number); !isTensor {
			numbers[i] = math.MaxInt32 + 1 + int64(i)
		}
		if b.Fixed != nil && (!isTensor || *b.Fixed < 0 || *b.Fixed > math.MaxInt32) {
			b.Fixed = nil // an address that no offline plan gave
		}
	}
	items := itemsOf(buffers)
	taken := newOccupancy(items)
	rank := func(it item) units.Bytes {
		if buffers[it.buffer].Fixed != nil {
			return math.MaxInt64
		}
		return buffers[it.buffer].Size
	}
	slices.SortStableFunc(items, func(a, b item) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(numbers[b.buffer], numbers[a.buffer]))
	})
	offsets = make([]units.Bytes, len(buffers))
	var m meter
	for _, it := range items {
		var lowest units.Bytes
		if fixed := buffers[it.buffer].Fixed; fixed != nil {
			lowest = fixed.RoundUp(it.alignment) // it moves only on a device with a larger alignment
		}
		offsets[it.buffer] = taken.lowestFit(it, lowest, &m)
		taken.take(it, offsets[it.buffer], &m)
		height = max(height, offsets[it.buffer]+it.unpadded())
	}
	return offsets, height, nil
}
