package infile

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/allocsim/allocsim/units"
)

// The first bytes of compressed data.
const (
	gzipSignature = "\x1f\x8b"
	zstdSignature = "\x28\xb5\x2f\xfd"
)

// compressionOf returns "gzip", "zstd", or "" for plain data.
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
	in     *File
	method string
	reader io.Reader
	file   io.Closer
	done   units.Bytes
}

// decompress takes the file over, and closes it if it fails.
func (in *File) decompress(file Stored, method string) (_ io.ReadCloser, err error) {
	d := &decompressor{in: in, method: method, file: file}
	if method == "gzip" {
		d.reader, err = gzip.NewReader(bufio.NewReaderSize(file, 1<<16))
	} else if spare := in.spare.Swap(nil); spare != nil {
		d.reader, err = spare, spare.Reset(file)
	} else {
		// With a concurrency of 1 a decoder starts no goroutine, so it need not be closed.
		d.reader, err = zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
	}
	if err != nil {
		_ = file.Close()
		return nil, d.explain(err)
	}
	return d, nil
}

func (d *decompressor) Read(p []byte) (int, error) {
	n, err := d.reader.Read(p)
	if d.done += units.Bytes(n); d.done > d.in.Limits.Decompressed {
		return 0, d.in.Limits.TooLarge("it decompresses to more than")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = d.explain(err)
	}
	return n, err
}

func (d *decompressor) Close() error {
	if decoder, ok := d.reader.(*zstd.Decoder); ok {
		d.in.spare.Store(decoder)
	}
	d.reader = nil
	return d.file.Close()
}

func (d *decompressor) explain(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is cut off: its %s data ends early, at decompressed byte %d", d.method, int64(d.done))
	}
	return fmt.Errorf("its %s data is damaged at decompressed byte %d: %w", d.method, int64(d.done), err)
}
