package model

// Job is what a file suggests of the software that made it. It decides which settings the job can
// be given, and how. An unknown value is zero.
type Job struct {
	// Variable is the environment variable under whose name the file lists Settings. PyTorch names
	// its platform's own, which overrides the general one, whichever of them the job had set.
	Variable string `json:"variable,omitempty"`
	// Settings are the allocator's settings as the job wrote them, in order, unknown keys included.
	Settings []Setting `json:"settings,omitempty"`
	// Vendor is set only where something in the file points away from NVIDIA.
	Vendor  Vendor `json:"vendor,omitempty"`
	Windows bool   `json:"windows,omitempty"`
	// TensorFlow tells its use of XLA's allocator from JAX's.
	TensorFlow bool `json:"tensorflow,omitempty"`
	// AtLeast and OlderThan bracket the framework's release.
	AtLeast   Version `json:"at_least,omitzero"`
	OlderThan Version `json:"older_than,omitzero"`
}

// Setting is one key of an allocator's settings, with its value in the framework's own spelling.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Vendor names the maker of a device.
type Vendor string

// The vendors that a file can point to.
const (
	AMD    Vendor = "amd"    // ROCm
	Intel  Vendor = "intel"  // XPU
	Huawei Vendor = "huawei" // Ascend
)

// Version is the major and the minor number of a release, such as {2, 11}.
type Version [2]int
