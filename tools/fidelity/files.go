package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"

	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/sim/result"
	"github.com/allocsim/allocsim/trace"
)

// forEachFile calls read with the path of each file of a folder that has an ending, less that ending.
func forEachFile[T any](dir, ending string, read func(stem string) (T, error)) ([]T, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*"+ending))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no files that end in %s", dir, ending)
	}
	found := make([]T, len(paths))
	for i, path := range paths {
		if found[i], err = read(strings.TrimSuffix(path, ending)); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func readFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil || filepath.Ext(path) != ".zst" {
		return data, err
	}
	return zstd.DecodeTo(nil, data)
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// readRows returns the cells of each row of a CSV file by their column's name.
func readRows(path string) (rows []map[string]string, _ error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	records, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i := 1; i < len(records); i++ {
		row := map[string]string{}
		for column, name := range records[0] {
			row[name] = records[i][column]
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func replayFile(ctx context.Context, path, spec string, config sim.Config) (_ result.Record, err error) {
	if config.Trace, err = trace.Open(path, trace.Options{}); err != nil {
		return result.Record{}, err
	}
	if config.Policy, err = policies.Parse(spec); err != nil {
		return result.Record{}, err
	}
	return sim.Run(ctx, config)
}
