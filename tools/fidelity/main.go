// Command fidelity compares the models with recordings of the real allocators, and writes the tables
// of docs/fidelity.md. Its tests assert what that page claims. From the repository's root:
//
//	go run ./tools/fidelity              only the tables of real runs, from tools/live/measurements
//	go run ./tools/fidelity DIR          DIR holds the reference recordings
//	go run ./tools/fidelity -check DIR   only print how the PyTorch recordings in DIR verify and predict
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
)

func main() {
	checkOnly := flag.Bool("check", false, "verify a folder of record_torch.py's files, and leave the page alone")
	page := flag.String("page", "docs/fidelity.md", "the page to fill")
	if flag.Parse(); flag.NArg() > 1 || *checkOnly && flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: go run ./tools/fidelity [-check] [-page FILE] [DIR]")
		os.Exit(2)
	}
	var err error
	if *checkOnly {
		err = check(context.Background(), flag.Arg(0))
	} else {
		err = fill(context.Background(), flag.Arg(0), *page)
	}
	if err != nil {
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
		results, err := Measure(ctx, dir)
		if err != nil {
			return err
		}
		filled = Fill(filled, results.Tables())
	}
	return os.WriteFile(page, []byte(filled), 0o644)
}

func check(ctx context.Context, dir string) error {
	runs, err := LoadTorch(dir)
	if err != nil {
		return err
	}
	checks, err := VerifyTorch(ctx, runs)
	if err != nil {
		return err
	}
	fmt.Print(CheckTable(checks))
	for _, c := range checks {
		if c.FirstDivergence != nil {
			fmt.Printf("%s: event %d: %s\n", c.Name, c.FirstDivergence.Event, c.FirstDivergence.Reason)
		} else if len(c.Differences) > 0 {
			fmt.Printf("%s: %q\n", c.Name, c.Differences)
		}
	}
	predictions, err := Predict(ctx, runs)
	if len(predictions) > 0 {
		fmt.Print("\n", PredictionTable(predictions))
	}
	return err
}
