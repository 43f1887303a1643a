package sim

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/trace"
)

// Profile returns the device of the run. Without Hardware, that is the shipped profile nearest to
// the NPU that the trace is for, with at least the memory that the job had, or else hw.Default.
func (c Config) Profile() *hw.Profile {
	if c.Hardware != nil {
		return c.Hardware
	}
	if c.Trace != nil {
		recorded := &c.Trace.Recorded
		if nearest, found := hw.Recognize(recorded.Profile); found {
			nearest.Capacity = max(nearest.Capacity, recorded.PeakPoolBytes, recorded.Limit)
			nearest.TotalBytes = max(nearest.TotalBytes, nearest.Capacity)
			return nearest
		}
	}
	return hw.Default()
}

// withProfileWarning returns the trace of a run without Hardware. If it is for an NPU, a warning names the device.
func (c Config) withProfileWarning() *trace.Trace {
	nearest, found := hw.Recognize(c.Trace.Recorded.Profile)
	if !found {
		return c.Trace
	}
	text := "No hardware was given and the file is not for a GPU, so the device is taken to be " + nearest.Name
	if had := c.Profile().Capacity; had > nearest.Capacity && c.Capacity == 0 {
		text += fmt.Sprintf(", but with the %v that the job had", had)
	}
	warned := *c.Trace
	warned.Warnings = append(slices.Clip(warned.Warnings), text+".")
	return &warned
}
