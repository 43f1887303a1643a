// Package tracename derives a trace's name from its path.
package tracename

import (
	"path/filepath"
	"slices"
	"strings"
)

// extensions are the endings that say how a file is stored, not what it is of.
var extensions = []string{
	".gz", ".gzip", ".zst", ".zstd", ".csv", ".tsv", ".txt", ".log", ".parquet", ".pq",
	".pickle", ".pkl", ".json", ".jsonl", ".ndjson", ".trace", ".pt", ".pb", ".xplane",
}

// Of returns the name that the trace at path has in results.
func Of(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	name := filepath.Base(path)
	for {
		extension := filepath.Ext(name)
		if extension == name || !slices.Contains(extensions, strings.ToLower(extension)) {
			return strings.ToValidUTF8(name, "\ufffd")
		}
		name = strings.TrimSuffix(name, extension)
	}
}
