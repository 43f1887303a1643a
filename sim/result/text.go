package result

import (
	"slices"
	"strings"
)

// validText is for text from traces: other Parquet readers refuse a file with invalid UTF-8.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// withValidText mends the text that comes from users' files, leaving the caller's record as it is.
func withValidText(record Record) Record {
	run := &record.Run
	for _, text := range []*string{&run.Trace, &run.Spec, &run.Options, &run.Hardware} {
		*text = validText(*text)
	}
	if run.Error != nil {
		run.Error = new(validText(*run.Error))
	}
	run.Warnings = mend(run.Warnings, func(warning *string) *string { return warning })
	record.Profiles = mend(record.Profiles, func(p *Phase) *string { return &p.Name })
	record.Allocations = mend(record.Allocations, func(a *Allocation) *string { return &a.ID })
	return record
}

// mend copies rows only if one of them has invalid text.
func mend[T any](rows []T, text func(*T) *string) []T {
	copied := false
	for i := range rows {
		if valid := validText(*text(&rows[i])); valid != *text(&rows[i]) {
			if !copied {
				rows, copied = slices.Clone(rows), true
			}
			*text(&rows[i]) = valid
		}
	}
	return rows
}
