package trace

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/units"
)

// headLength is how much of a file its format is told from.
const headLength = 64 << 10

// input is a file's decompressed content, which can be read any number of times, also at once.
type input struct {
	path   string
	limits Limits
	// size is the length of the decompressed content. It is known by the time a reader is called.
	size int64
	// info is the file as first seen, or nil if its bytes are in held, as a pipe's are.
	info fs.FileInfo
	held *io.SectionReader
	// spare is a decoder that nothing is using, kept for the sake of its window of many MiB.
	spare atomic.Pointer[zstd.Decoder]
}

// storedFile is a file's bytes as they are stored.
type storedFile interface {
	io.Reader
	io.ReaderAt
	io.Closer
}

type heldFile struct{ *io.SectionReader }

func (heldFile) Close() error { return nil }

func newInput(path string, limits Limits) (*input, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, safefile.Cause(err)
	}
	if info.Mode().IsRegular() {
		return &input{path: path, info: info, limits: limits.withDefaults(units.Bytes(info.Size()))}, nil
	}
	pipe, err := os.Open(path)
	if err != nil {
		return nil, safefile.Cause(err)
	}
	defer pipe.Close()
	return pipedInput(path, pipe, limits)
}

// pipedInput holds what a pipe gives, since it cannot be read twice.
func pipedInput(path string, pipe io.Reader, limits Limits) (*input, error) {
	buffered := bufio.NewReaderSize(pipe, headLength)
	// What is no trace is refused at once, since it may have no end.
	if head, err := buffered.Peek(headLength); err == nil && compressionOf(bytes.NewReader(head)) == "" {
		if _, err := formatOf(head); err != nil {
			return nil, err
		}
	}
	limit := limits.withDefaults(0).Decompressed
	held, err := hold(io.LimitReader(buffered, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if units.Bytes(held.Size()) > limit {
		return nil, limitError("the pipe holds more than", limit, "--max-decompressed")
	}
	return heldInput(path, held, limits), nil
}

func heldInput(path string, held *io.SectionReader, limits Limits) *input {
	return &input{path: path, held: held, size: held.Size(), limits: limits.withDefaults(units.Bytes(held.Size()))}
}

func (in *input) stored() (storedFile, error) {
	if in.info == nil {
		return heldFile{io.NewSectionReader(in.held, 0, in.held.Size())}, nil
	}
	file, err := os.Open(in.path)
	if err != nil {
		return nil, safefile.Cause(err)
	}
	if now, err := file.Stat(); err != nil || now.Size() != in.info.Size() || !now.ModTime().Equal(in.info.ModTime()) {
		_ = file.Close()
		return nil, errors.New("the file changed while it was in use; if it is still being written, work on a copy")
	}
	return file, nil
}

// open returns the decompressed content from its start.
func (in *input) open() (io.ReadCloser, error) {
	file, err := in.stored()
	if err != nil {
		return nil, err
	}
	if method := compressionOf(file); method != "" {
		return in.decompress(file, method)
	}
	return file, nil
}

// seekable returns an input whose stored bytes are the content, as they are unless it is compressed.
func (in *input) seekable() (*input, error) {
	content, err := in.open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	if _, plain := content.(storedFile); plain {
		return in, nil
	}
	held, err := hold(content)
	if err != nil {
		return nil, err
	}
	return heldInput(in.path, held, in.limits), nil
}

func (in *input) head() ([]byte, error) {
	content, err := in.open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	head, err := io.ReadAll(io.LimitReader(content, headLength))
	if err == nil && len(head) == 0 {
		return nil, errors.New("the file is empty")
	}
	return head, safefile.Cause(err)
}

// measure sets size and returns the SHA-256 of the content. It keeps nothing, so a file that is
// too large or whose compression is damaged is refused before any reader spends memory on it.
func (in *input) measure() (string, error) {
	content, err := in.open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	hash := sha256.New()
	if in.size, err = io.Copy(hash, content); err != nil {
		return "", safefile.Cause(err)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
