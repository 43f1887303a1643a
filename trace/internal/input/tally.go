package input

import (
	"fmt"

	"github.com/allocsim/allocsim/trace/model"
)

// Tally counts the irregularities that a reader accepts, so that each kind makes one warning.
// The zero value is ready.
type Tally struct{ kinds []tallied }

type tallied struct {
	what, unit   string
	first, count int64
}

// Note counts one case of a kind, found at a place such as ("row", 12). what is a sentence
// without its full stop: "Requests for zero bytes were left out".
func (t *Tally) Note(what, unit string, place int64) {
	for i := range t.kinds {
		if t.kinds[i].what == what {
			t.kinds[i].count++
			return
		}
	}
	t.kinds = append(t.kinds, tallied{what: what, unit: unit, first: place, count: 1})
}

// Kinds returns how many kinds have been noted.
func (t *Tally) Kinds() int { return len(t.kinds) }

// Warnings returns a sentence for each kind, in order of appearance.
func (t *Tally) Warnings() []string {
	var sentences []string
	for _, kind := range t.kinds {
		where := fmt.Sprintf("%s %d", kind.unit, kind.first)
		if kind.count > 1 {
			where = fmt.Sprintf("%d in all, the first at %s", kind.count, where)
		}
		sentences = append(sentences, fmt.Sprintf("%s (%s).", kind.what, where))
	}
	return sentences
}

// Warnf adds a sentence to the header's warnings.
func Warnf(h *model.Header, format string, args ...any) {
	h.Warnings = append(h.Warnings, fmt.Sprintf(format, args...))
}
