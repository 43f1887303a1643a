package memory

import (
	"fmt"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/live/internal/cuda"
)

// Profile returns the shipped profile of a GPU, with the memory that it has free now. If none is
// shipped, the default one stands in for the other figures, and recognized is false.
func Profile(device *cuda.Device) (profile *hw.Profile, recognized bool, err error) {
	free, total, err := device.Memory()
	if err != nil {
		return nil, false, err
	}
	if profile, _ = hw.Recognize(device.Name); profile != nil {
		recognized = true
	} else {
		profile = hw.Default()
	}
	own := *profile
	own.Capacity, own.TotalBytes, own.PageSize = free.RoundDown(device.PageSize), total, device.PageSize
	if own.Capacity == 0 {
		return nil, false, fmt.Errorf("%w: %s has no memory free", hw.ErrOutOfMemory, device.Name)
	}
	return &own, recognized, nil
}
