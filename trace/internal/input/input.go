// Package input holds what the readers of all formats share: the file with its decompression and
// limits, the choice of a device, and the packing of events into batches.
package input

import (
	"io"

	"github.com/allocsim/allocsim/internal/infile"
)

// Package infile describes these. Logs of requests are read through it too.
//
//nolint:revive // each alias is documented where its type is defined
type (
	File   = infile.File
	Limits = infile.Limits
	Fault  = infile.Fault
)

// How a file's format is told.
const (
	HeadLength    = infile.HeadLength
	GzipSignature = infile.GzipSignature
	ZstdSignature = infile.ZstdSignature
)

// The ways to get a File.
var (
	New       = infile.New
	FromPipe  = infile.FromPipe
	FromBytes = infile.FromBytes
)

// Scan calls read with the decompressed content, from its start.
func Scan[T any](in *File, read func(content io.Reader) (T, error)) (T, error) {
	return infile.Scan(in, read)
}
