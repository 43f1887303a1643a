package result

import (
	"slices"

	"github.com/allocsim/allocsim/internal/plaintext"
)

// withValidText mends the text that comes from users' files, since other Parquet readers refuse
// invalid UTF-8. It leaves the caller's record as it is.
func withValidText(record Record) Record {
	run := &record.Run
	for _, text := range []*string{&run.Trace, &run.Spec, &run.Options, &run.Hardware} {
		*text = plaintext.Valid(*text)
	}
	if run.Error != nil {
		run.Error = new(plaintext.Valid(*run.Error))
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
		if valid := plaintext.Valid(*text(&rows[i])); valid != *text(&rows[i]) {
			if !copied {
				rows, copied = slices.Clone(rows), true
			}
			*text(&rows[i]) = valid
		}
	}
	return rows
}
