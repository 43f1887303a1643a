// Package infile opens a file or a pipe that a user names, decompresses it, and bounds what reading
// it may cost.
package infile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/units"
)

// HeadLength is how much of a file its format is told from.
const HeadLength = 64 << 10

// File is a file's decompressed content, which can be read any number of times, also at once.
type File struct {
	Path string
	// Limits has every default filled in.
	Limits Limits
	// Size is the length of the decompressed content. It is known by the time a reader is called.
	Size int64
	// info is the file as first seen, or nil if its bytes are in held, as a pipe's are.
	info fs.FileInfo
	held *io.SectionReader
	// spare is a decoder that nothing is using, kept so that its window of many MiB is allocated once.
	spare atomic.Pointer[zstd.Decoder]
}

// Stored is a file's bytes as they are stored.
type Stored interface {
	io.Reader
	io.ReaderAt
	io.Closer
}

type heldFile struct{ *io.SectionReader }

func (heldFile) Close() error { return nil }

// New returns the file or pipe at path. A pipe may have no end, so it is read whole only if
// accept passes its head.
func New(path string, limits Limits, accept func(head []byte) error) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, safefile.Cause(err)
	}
	if info.Mode().IsRegular() {
		return &File{Path: path, info: info, Limits: limits.withDefaults(units.Bytes(info.Size()))}, nil
	}
	pipe, err := os.Open(path)
	if err != nil {
		return nil, safefile.Cause(err)
	}
	defer pipe.Close()
	return FromPipe(path, pipe, limits, accept)
}

// FromPipe holds what a pipe gives, since it cannot be read twice.
func FromPipe(path string, pipe io.Reader, limits Limits, accept func(head []byte) error) (*File, error) {
	buffered := bufio.NewReaderSize(pipe, HeadLength)
	if head, err := buffered.Peek(HeadLength); err == nil && compressionOf(bytes.NewReader(head)) == "" {
		if err := accept(head); err != nil {
			return nil, err
		}
	}
	filled := limits.withDefaults(0)
	held, err := hold(io.LimitReader(buffered, int64(filled.Decompressed)+1))
	if err != nil {
		return nil, err
	}
	if units.Bytes(held.Size()) > filled.Decompressed {
		return nil, filled.TooLarge("the pipe holds more than")
	}
	return heldInput(path, held, limits), nil
}

// FromBytes returns a file that holds data.
func FromBytes(path string, data []byte, limits Limits) *File {
	return heldInput(path, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), limits)
}

func heldInput(path string, held *io.SectionReader, limits Limits) *File {
	return &File{Path: path, held: held, Size: held.Size(), Limits: limits.withDefaults(units.Bytes(held.Size()))}
}

// Stored opens the file without decompressing it.
func (in *File) Stored() (Stored, error) {
	if in.info == nil {
		return heldFile{io.NewSectionReader(in.held, 0, in.held.Size())}, nil
	}
	file, err := os.Open(in.Path)
	if err != nil {
		return nil, safefile.Cause(err)
	}
	if now, err := file.Stat(); err != nil || now.Size() != in.info.Size() || !now.ModTime().Equal(in.info.ModTime()) {
		_ = file.Close()
		return nil, errors.New("the file changed while it was in use; if it is still being written, work on a copy")
	}
	return file, nil
}

// Open returns the decompressed content from its start.
func (in *File) Open() (io.ReadCloser, error) {
	file, err := in.Stored()
	if err != nil {
		return nil, err
	}
	if method := compressionOf(file); method != "" {
		return in.decompress(file, method)
	}
	return file, nil
}

// Scan calls read with the decompressed content, from its start.
func Scan[T any](in *File, read func(content io.Reader) (T, error)) (result T, err error) {
	content, err := in.Open()
	if err != nil {
		return result, err
	}
	defer content.Close()
	return read(content)
}

// Seekable returns a file whose stored bytes are the content, as they are unless it is compressed.
func (in *File) Seekable() (*File, error) {
	return Scan(in, func(content io.Reader) (*File, error) {
		if _, plain := content.(Stored); plain {
			return in, nil
		}
		held, err := hold(content)
		if err != nil {
			return nil, err
		}
		return heldInput(in.Path, held, in.Limits), nil
	})
}

// Head returns the first HeadLength bytes of the content.
func (in *File) Head() ([]byte, error) {
	head, err := Scan(in, func(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, HeadLength)) })
	if err == nil && len(head) == 0 {
		return nil, errors.New("the file is empty")
	}
	return head, safefile.Cause(err)
}

// Measure sets Size and returns the SHA-256 of the content. It keeps nothing, so a file that is
// too large or whose compression is damaged is refused before any reader spends memory on it.
func (in *File) Measure() (_ string, err error) {
	hash := sha256.New()
	in.Size, err = Scan(in, func(content io.Reader) (int64, error) { return io.Copy(hash, content) })
	return hex.EncodeToString(hash.Sum(nil)), safefile.Cause(err)
}

// hold reads content to its end, and keeps it where it can be read in any order: in a temporary
// file or, where there can be none, in memory.
func hold(content io.Reader) (*io.SectionReader, error) {
	file := namelessFile()
	if file == nil {
		data, err := io.ReadAll(content)
		return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), safefile.Cause(err)
	}
	size, err := io.Copy(file, content)
	if err != nil {
		_ = file.Close()
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op == "write" {
			return nil, fmt.Errorf("it needs a copy in %s: %w; set TMPDIR to a folder with room", os.TempDir(), failed.Err)
		}
		return nil, safefile.Cause(err)
	}
	return io.NewSectionReader(file, 0, size), nil
}

// namelessFile returns a file that is already removed, so that it goes when it is collected or the
// process ends, however it ends. It returns nil on Windows, which cannot remove an open file, and
// if the temporary folder cannot be written.
func namelessFile() *os.File {
	file, err := os.CreateTemp("", "allocsim-")
	if err != nil {
		return nil
	}
	if os.Remove(file.Name()) != nil {
		_ = file.Close()
		_ = os.Remove(file.Name())
		return nil
	}
	return file
}

// Fault is an error at an offset of the decompressed content.
type Fault struct {
	Offset int64
	Err    error
}

func (f *Fault) Error() string { return fmt.Sprintf("byte %d: %v", f.Offset, f.Err) }
func (f *Fault) Unwrap() error { return f.Err }
