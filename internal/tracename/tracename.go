// Package tracename derives a trace's name from its path.
package tracename

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// extensions are the endings that say how a file is stored, not what it is of.
var extensions = []string{
	".gz", ".gzip", ".zst", ".zstd", ".csv", ".tsv", ".txt", ".log", ".parquet", ".pq",
	".pickle", ".pkl", ".json", ".jsonl", ".ndjson", ".trace", ".pt", ".pb", ".xplane", ".tflite",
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

// Apart returns other names, by path, for the files that would share one: as much of their paths as differs.
func Apart(paths []string) map[string]string {
	namesakes, names := map[string][]string{}, map[string]string{}
	for _, path := range paths {
		namesakes[Of(path)] = append(namesakes[Of(path)], path)
	}
	for _, group := range namesakes {
		nameByPath(group, names)
	}
	return names
}

func nameByPath(group []string, names map[string]string) {
	paths := make([][]string, len(group))
	for i, path := range group {
		if absolute, err := filepath.Abs(path); err == nil {
			path = absolute
		}
		paths[i] = strings.Split(filepath.ToSlash(path), "/")
	}
	shared := len(paths[0])
	for _, path := range paths {
		shared = min(shared, len(path))
		for !slices.Equal(path[:shared], paths[0][:shared]) {
			shared--
		}
	}
	if shared == len(paths[0]) && !slices.ContainsFunc(paths, func(p []string) bool { return len(p) > shared }) {
		return // they are one file
	}
	for i, path := range group {
		names[path] = strings.Join(paths[i][min(shared, len(paths[i])-1):], "/")
	}
}

// List names one or more traces in a title.
func List(paths []string) string {
	if len(paths) == 1 {
		return Of(paths[0])
	}
	return fmt.Sprintf("%s and %d more", Of(paths[0]), len(paths)-1)
}
