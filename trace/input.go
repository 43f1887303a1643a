package trace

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

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/allocsim/allocsim/units"
)

const (
	// headLength is how much of a file its format is told from.
	headLength = 64 << 10

	gzipSignature = "\x1f\x8b"
	zstdSignature = "\x28\xb5\x2f\xfd"
)

// input is a file's decompressed content, which can be read any number of times, also at once.
type input struct {
	path   string
	limits Limits
	// size is the length of the decompressed content. It is known by the time a reader is called.
	size int64
	// info is the file as first seen, or nil if its bytes are in piped, since a pipe cannot be read twice.
	info  fs.FileInfo
	piped []byte
}

// storedFile is a file's bytes as they are stored.
type storedFile interface {
	io.Reader
	io.ReaderAt
	io.Closer
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

func newInput(path string, limits Limits) (*input, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	if info.Mode().IsRegular() {
		return &input{path: path, info: info, limits: limits.withDefaults(units.Bytes(info.Size()))}, nil
	}
	pipe, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer pipe.Close()
	limit := limits.withDefaults(0).Decompressed
	data, err := io.ReadAll(io.LimitReader(pipe, int64(limit)+1))
	if err != nil {
		return nil, withoutPath(err)
	}
	if units.Bytes(len(data)) > limit {
		return nil, limitError("the pipe holds more than", limit, "--max-decompressed")
	}
	return memoryInput(path, data, limits), nil
}

// memoryInput is the input of a file that holds data.
func memoryInput(path string, data []byte, limits Limits) *input {
	return &input{path: path, piped: data, size: int64(len(data)), limits: limits.withDefaults(units.Bytes(len(data)))}
}

func (in *input) stored() (storedFile, error) {
	if in.info == nil {
		return memoryFile{bytes.NewReader(in.piped)}, nil
	}
	file, err := os.Open(in.path)
	if err != nil {
		return nil, withoutPath(err)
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
	content := &decompressor{method: compressionOf(file), file: file, limit: in.limits.Decompressed}
	switch content.method {
	case "gzip":
		content.reader, err = gzip.NewReader(bufio.NewReaderSize(file, 1<<16))
	case "zstd":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false)); err == nil {
			content.reader = decoder.IOReadCloser()
		}
	default:
		return file, nil
	}
	if err != nil {
		_ = file.Close()
		return nil, content.explain(err)
	}
	return content, nil
}

// bytes returns the whole decompressed content.
func (in *input) bytes() ([]byte, error) {
	content, err := in.open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data := make([]byte, in.size)
	_, err = io.ReadFull(content, data)
	return data, withoutPath(err)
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
	return head, withoutPath(err)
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
		return "", withoutPath(err)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func compressionOf(file io.ReaderAt) string {
	var start [4]byte
	_, _ = file.ReadAt(start[:], 0) // What is too short or unreadable fails later, as plain data.
	// Parallel zstd writers begin with a skippable frame.
	skippable := start[0]&0xf0 == 0x50 && string(start[1:]) == "\x2a\x4d\x18"
	switch {
	case string(start[:2]) == gzipSignature:
		return "gzip"
	case string(start[:]) == zstdSignature, skippable:
		return "zstd"
	}
	return ""
}

// decompressor enforces the limit on decompressed size and words the faults of compressed data.
type decompressor struct {
	method      string
	reader      io.ReadCloser
	file        io.Closer
	done, limit units.Bytes
}

func (d *decompressor) Read(p []byte) (int, error) {
	n, err := d.reader.Read(p)
	if d.done += units.Bytes(n); d.done > d.limit {
		return 0, limitError("it decompresses to more than", d.limit, "--max-decompressed")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = d.explain(err)
	}
	return n, err
}

func (d *decompressor) Close() error {
	_ = d.reader.Close()
	return d.file.Close()
}

func (d *decompressor) explain(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is cut off: its %s data ends early, at decompressed byte %d", d.method, int64(d.done))
	}
	return fmt.Errorf("its %s data is damaged at decompressed byte %d: %w", d.method, int64(d.done), err)
}

// withoutPath drops the operation and path from a file error, since Open names the file itself.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
