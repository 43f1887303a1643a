package input

import "fmt"

// Fault is an error at an offset of the decompressed content.
type Fault struct {
	Offset int64
	Err    error
}

func (f *Fault) Error() string { return fmt.Sprintf("byte %d: %v", f.Offset, f.Err) }
func (f *Fault) Unwrap() error { return f.Err }
