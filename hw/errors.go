package hw

import "errors"

// ErrOutOfMemory is wrapped by every refusal for lack of memory, or for another limit of the
// device. The wrapping error names the limit that was hit.
var ErrOutOfMemory = errors.New("out of memory")
