package trace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/trace/internal/chrome"
	"github.com/allocsim/allocsim/trace/internal/snapshot"
	"github.com/allocsim/allocsim/trace/internal/spool"
	"github.com/allocsim/allocsim/trace/internal/tables"
	"github.com/allocsim/allocsim/trace/internal/tflite"
	"github.com/allocsim/allocsim/trace/internal/xplane"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Options says how to open a trace. The zero value suits most files.
type Options struct {
	// Device picks one device of a file that holds several. Nil leaves the choice to the reader.
	Device *int
	// Limits bound what reading may cost.
	Limits Limits
	// MemoryBudget is how much memory the events of a CSV or Parquet trace may take before they are
	// read from the file again for each walk. With zero the file is decoded only once: events that
	// take more than 128 MiB are packed into as much, and the rest into a temporary file.
	MemoryBudget units.Bytes
}

// Limits bound what a damaged or hostile file can cost. A zero field has its default, which lies
// well above real use.
type Limits struct {
	// Decompressed is the most that compressed data may expand to. The
	// default is 1 GiB or 200 times the size of the file, whichever is more.
	Decompressed units.Bytes
	// Nesting is how deep lists and objects may lie in each other; by default 200.
	Nesting int
	// PickleMemo is how many objects a pickle may remember for later
	// reference; by default 200 for each byte of the file, but at least 20 and at most 200 million.
	PickleMemo int
	// Expansion is how many items a reader may visit for each byte of the file
	// as it follows references to shared data; by default 100.
	Expansion int
}

// format is one kind of file that Open reads.
type format struct {
	// name becomes Header.Format.
	name string
	// detect tells from the head of the decompressed content whether the file means to be of this
	// format, sound or not.
	detect func(head []byte) bool
	// read takes the device that was asked for, or nil. Open completes the header's Name, Path,
	// Hash and Format, and puts the path before errors, those of the source too.
	read func(in *infile.File, device *int) (*Header, Source, error)
}

// formats are tried in order.
var formats = []format{
	// A model or a profile, which begins with a signature.
	{"tflite", tflite.Detect, tflite.Read},
	{"jax-profile", xplane.Detect, xplane.Read},
	// A pickle or JSON with a snapshot's keys, and then any other JSON.
	{"pytorch-snapshot", snapshot.Detect, snapshot.Read},
	{"chrome-trace", chrome.Detect, chrome.Read},
	// Tables, which but for Parquet are told by the names of their columns.
	{"parquet", tables.IsParquet, tables.ReadParquet},
	{"event-csv", tables.IsEventCSV, tables.ReadEventCSV},
	{"lifetime-csv", tables.IsLifetimeCSV, tables.ReadLifetimeCSV},
	{"rmm-log", tables.IsRMMLog, tables.ReadRMMLog},
	{"ascend-csv", tables.IsAscendCSV, tables.ReadAscendCSV},
	{"ascend-totals", tables.IsAscendTotals, tables.RefuseAscendTotals},
}

// streamedFormats are those whose readers lend their batches, and would decode the file again for each walk.
var streamedFormats = []string{"parquet", "event-csv", "rmm-log"}

// Open reads and validates the trace in a file, a pipe or a profiler's folder. It tells the format, and
// gzip or zstd compression, from the content. Every error names the file.
func Open(path string, opts Options) (*Trace, error) {
	file, err := fileOf(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	header, source, err := readFile(file, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	header.Path, header.Name = path, tracename.Of(path)
	streamed := slices.Contains(streamedFormats, header.Format)
	if streamed && opts.MemoryBudget == 0 {
		source = spool.Once(source, 128*units.MiB)
	}
	return model.NewWith(header, naming(file, source), model.Options{Budget: opts.MemoryBudget, Lent: streamed})
}

func readFile(path string, opts Options) (*Header, Source, error) {
	in, err := infile.New(path, infile.Limits(opts.Limits), checkFormat)
	if err != nil {
		return nil, nil, err
	}
	return readInput(in, opts.Device)
}

func readInput(in *infile.File, asked *int) (*Header, Source, error) {
	head, err := in.Head()
	if err != nil {
		return nil, nil, err
	}
	found, err := formatOf(head)
	if err != nil {
		return nil, nil, err
	}
	hash, err := in.Measure()
	if err != nil {
		return nil, nil, err
	}
	header, source, err := found.read(in, asked)
	if err != nil {
		return nil, nil, err
	}
	if asked != nil && header.Device != nil && *asked != *header.Device {
		return nil, nil, fmt.Errorf("it has no device %d: it holds device %d alone", *asked, *header.Device)
	}
	if asked != nil && header.Device == nil && *asked != 0 {
		return nil, nil, fmt.Errorf("it has no device %d: it holds one device, without a number", *asked)
	}
	header.Hash, header.Format = hash, found.name
	return header, source, nil
}

func checkFormat(head []byte) error {
	_, err := formatOf(head)
	return err
}

func formatOf(head []byte) (format, error) {
	if err := infile.RefuseOtherKind(head); err != nil {
		return format{}, err
	}
	for _, f := range formats {
		if f.detect(head) {
			return f, nil
		}
	}
	return format{}, unknownFormat(head)
}

// fileOf returns path itself or, for a folder, the trace that it holds.
func fileOf(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return path, safefile.Cause(err)
	}
	if file, err := xplane.Find(path); file != "" || err != nil {
		return file, err
	}
	for _, below := range []string{"", "ASCEND_PROFILER_OUTPUT"} {
		file := filepath.Join(path, below, "operator_memory.csv")
		if _, err := os.Stat(file); err == nil {
			return file, nil
		}
	}
	return "", errors.New("it is a folder, and holds no JAX profile or Ascend profile: name a trace file")
}

// naming puts the path before a source's error.
func naming(path string, source Source) Source {
	return func(yield func(*Batch, error) bool) {
		source(func(batch *Batch, err error) bool {
			if err != nil {
				err = fmt.Errorf("%s: %w", path, err)
			}
			return yield(batch, err)
		})
	}
}
