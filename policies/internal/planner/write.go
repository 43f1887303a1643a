package planner

import (
	"encoding/csv"
	"io"
	"strconv"

	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/units"
)

// WriteCSV writes a plan as rows of id,lower,upper,size,offset, whole or not at all.
func WriteCSV(path string, buffers []Buffer, offsets []units.Bytes) error {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	return safefile.Write(path, func(file io.Writer) error {
		w := csv.NewWriter(file)
		if err := w.Write([]string{"id", "lower", "upper", "size", "offset"}); err != nil {
			return err
		}
		for i, b := range buffers {
			if err := w.Write([]string{table.Escape(b.ID), number(b.Lower), number(b.Upper), number(int64(b.Size)), number(int64(offsets[i]))}); err != nil {
				return err
			}
		}
		w.Flush()
		return w.Error()
	})
}
