package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/allocsim/allocsim/internal/study"
)

var tablePlace = regexp.MustCompile(`(?s)<!-- table: (\w+) -->.*?<!-- end -->`)

// Fill returns a page with these of its marked tables written afresh.
func Fill(page string, tables map[string]string) string {
	return tablePlace.ReplaceAllStringFunc(page, func(old string) string {
		name := tablePlace.FindStringSubmatch(old)[1]
		if tables[name] == "" {
			return old
		}
		return fmt.Sprintf("<!-- table: %s -->\n%s<!-- end -->", name, tables[name])
	})
}

type table struct{ strings.Builder }

func newTable(columns ...any) *table {
	t := &table{}
	t.row(columns...)
	t.WriteString("|---" + strings.Repeat("|--:", len(columns)-1) + "|\n")
	return t
}

func (t *table) row(cells ...any) {
	for _, cell := range cells {
		fmt.Fprintf(t, "| %v ", cell)
	}
	t.WriteString("|\n")
}

func outOf[N int | int64](part, whole N) string {
	if whole == 0 {
		return "-"
	}
	return study.Grouped(int64(part)) + " of " + study.Grouped(int64(whole))
}

// offBy words the error of a modelled figure.
func offBy(model, measured float64, decimals int) string {
	text := fmt.Sprintf("%+.*f%%", decimals, 100*(model/measured-1))
	if !strings.ContainsAny(text, "123456789") {
		return text[1:] // zero has no sign
	}
	return text
}

func yesOrNo(holds bool) string {
	if holds {
		return "yes"
	}
	return "**no**"
}

// group is the items that one row sums up.
type group[T any] struct {
	label string
	items []T
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
