// Command fidelity compares the models with recordings of the real allocators, and writes the tables
// of docs/fidelity.md. Its tests assert what that page claims. From the repository's root:
//
//	go run ./tools/fidelity        only the tables of real runs, from tools/live/measurements
//	go run ./tools/fidelity DIR    DIR holds the reference recordings
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
)

func main() {
	page := flag.String("page", "docs/fidelity.md", "the page to fill")
	if flag.Parse(); flag.NArg() > 1 {
		fmt.Fprintln(os.Stderr, "usage: go run ./tools/fidelity [-page FILE] [DIR]")
		os.Exit(2)
	}
	if err := fill(context.Background(), flag.Arg(0), *page); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func fill(ctx context.Context, dir, page string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	live, err := MeasureLive(ctx, ".")
	if err != nil {
		return err
	}
	filled := Fill(string(text), live.Tables())
	if dir != "" {
		results, err := Measure(ctx, ".", dir)
		if err != nil {
			return err
		}
		filled = Fill(filled, results.Tables())
	}
	return os.WriteFile(page, []byte(filled), 0o644)
}
