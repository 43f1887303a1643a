package trace

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/allocsim/allocsim/internal/pickle"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/tracename"
	"github.com/allocsim/allocsim/internal/xplane"
	"github.com/allocsim/allocsim/units"
)

// Options says how to open a trace. The zero value suits most files.
type Options struct {
	// Device picks one device of a file that holds several. Nil leaves the choice to the reader.
	Device *int
	// Limits bound what reading may cost.
	Limits Limits
	// MemoryBudget is how much memory the events of a CSV or Parquet trace may take before they are
	// read from the file again for each walk. Zero means 128 MiB.
	MemoryBudget units.Bytes
}

// format is one kind of file that Open reads.
type format struct {
	// name becomes Header.Format.
	name string
	// detect tells from the first headLength decompressed bytes whether the file means to be of
	// this format, sound or not.
	detect func(head []byte) bool
	// read gets opts with every limit filled in. Open completes the header's Name, Path, Hash and
	// Format, and puts the path before errors, those of the source too.
	read func(in *input, opts Options) (*Header, Source, error)
	// inFolder, if set, finds the format's file in a folder, or returns "" if there is none.
	inFolder func(dir string) (string, error)
}

// formats are tried in order: those with a signature, then the tables.
var formats = []format{
	{name: "jax-profile", detect: xplane.Detect, read: readJAX, inFolder: findJAXProfile},
	{name: "chrome-trace", detect: isChromeTrace, read: readChrome},
	{name: "pytorch-snapshot", detect: pickle.Detect, read: readSnapshot},
	{name: "parquet", detect: isParquet, read: readParquet},
	{name: "event-csv", detect: isTableOf(eventColumns), read: readEventCSV},
	{name: "lifetime-csv", detect: isTableOf(lifetimeColumns), read: readLifetimeCSV},
	{name: "rmm-log", detect: isTableOf(rmmColumns), read: readRMMLog},
}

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
	return build(header, naming(file, source), cmp.Or(opts.MemoryBudget, defaultMemoryBudget))
}

func readFile(path string, opts Options) (*Header, Source, error) {
	in, err := newInput(path, opts.Limits)
	if err != nil {
		return nil, nil, err
	}
	return readInput(in, opts)
}

func readInput(in *input, opts Options) (*Header, Source, error) {
	head, err := in.head()
	if err != nil {
		return nil, nil, err
	}
	found, err := formatOf(head)
	if err != nil {
		return nil, nil, err
	}
	hash, err := in.measure()
	if err != nil {
		return nil, nil, err
	}
	opts.Limits = in.limits
	header, source, err := found.read(in, opts)
	if err != nil {
		return nil, nil, err
	}
	if opts.Device != nil && header.Device != nil && *opts.Device != *header.Device {
		return nil, nil, fmt.Errorf("it has no device %d: it holds device %d alone", *opts.Device, *header.Device)
	}
	if opts.Device != nil && header.Device == nil && *opts.Device != 0 {
		return nil, nil, fmt.Errorf("it has no device %d: it holds one device, without a number", *opts.Device)
	}
	header.Hash, header.Format = hash, found.name
	return header, source, nil
}

func formatOf(head []byte) (format, error) {
	if err := otherKind(head); err != nil {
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
	for _, f := range formats {
		if f.inFolder == nil {
			continue
		}
		if file, err := f.inFolder(path); file != "" || err != nil {
			return file, err
		}
	}
	return "", errors.New("it is a folder, and holds no JAX profile: name a trace file")
}

// naming puts the path before a source's error.
func naming(path string, source Source) Source {
	return func(yield func(*Batch, error) bool) {
		for batch, err := range source {
			if err != nil {
				yield(nil, fmt.Errorf("%s: %w", path, err))
				return
			}
			if !yield(batch, nil) {
				return
			}
		}
	}
}
