package table

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/allocsim/allocsim/internal/plaintext"
)

// Column is a column that a reader asks for. Titles match whatever their case, spaces and punctuation.
type Column struct {
	Name string
	// Aliases are other titles, which count only where no column has the name itself.
	Aliases  []string
	Required bool
	// Private marks a column that users do not write, so no title is a near miss for it.
	Private bool
}

// Fit says how well a row of titles suits some columns.
type Fit struct {
	// Found and Missing count required columns.
	Found, Missing int
}

// Better reports whether f is the likelier header of the two.
func (f Fit) Better(other Fit) bool {
	if f.Missing == 0 || other.Missing == 0 {
		return other.Missing > 0
	}
	return f.Found > other.Found
}

// fold keeps a title's letters and digits. It keeps zero bytes too, so that no title matches in text
// that was not decoded.
func fold(title string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == 0 {
			return unicode.ToLower(r)
		}
		return -1
	}, title)
}

// positions returns where a column stands among folded titles; more than one place is a fault.
func (c Column) positions(folded []string) []int {
	for _, names := range [][]string{{c.Name}, c.Aliases} {
		var found []int
		for _, name := range names {
			name = fold(name)
			for i, title := range folded {
				if title == name {
					found = append(found, i)
				}
			}
		}
		if found != nil {
			return found
		}
	}
	return nil
}

func foldAll(titles []string) []string {
	folded := make([]string, len(titles))
	for i, title := range titles {
		folded[i] = fold(title)
	}
	return folded
}

func fitOf(titles []string, columns []Column) Fit {
	var fit Fit
	folded := foldAll(titles)
	for _, column := range columns {
		switch {
		case !column.Required:
		case column.positions(folded) != nil:
			fit.Found++
		default:
			fit.Missing++
		}
	}
	return fit
}

// layout is where a file has the columns that were asked for.
type layout struct {
	columns []Column
	titles  []string
	// position is each column's index among the titles, or -1.
	position []int
}

func newLayout(titles []string, columns []Column) (layout, error) {
	l := layout{columns: columns, titles: titles, position: make([]int, len(columns))}
	folded := foldAll(titles)
	for i, column := range columns {
		switch at := column.positions(folded); {
		case len(at) == 1:
			l.position[i] = at[0]
		case len(at) > 1:
			return l, fmt.Errorf("columns %.40q and %.40q both stand for %s: keep one", titles[at[0]], titles[at[1]], column.Name)
		case column.Required:
			return l, fmt.Errorf("column %q is missing: the columns are %.200q", column.Name, strings.Join(titles, ", "))
		default:
			l.position[i] = -1
		}
	}
	return l, nil
}

// Has reports whether the file has a column.
func (l *layout) Has(column int) bool { return l.position[column] >= 0 }

// Title returns a column's title as the file spells it, for messages, or its name if the file lacks it.
func (l *layout) Title(column int) string {
	if !l.Has(column) {
		return l.columns[column].Name
	}
	return plaintext.Shorten(plaintext.Line(strings.TrimSpace(l.titles[l.position[column]])), 40)
}

// Titled reports whether a column goes by the given name or alias in the file.
func (l *layout) Titled(column int, name string) bool {
	return l.Has(column) && fold(l.titles[l.position[column]]) == fold(name)
}

// NearMisses returns a warning for each column that is ignored although it looks like one that is
// absent: a typing mistake, or the same quantity in another unit.
func (l *layout) NearMisses() []string {
	var warnings []string
	for at, title := range l.titles {
		if slices.Contains(l.position, at) {
			continue
		}
		for i, column := range l.columns {
			if !l.Has(i) && !column.Private && resembles(fold(title), column.Name) {
				warnings = append(warnings, fmt.Sprintf("Column %.40q is ignored; the column that allocsim reads is %s.", title, column.Name))
				break
			}
		}
	}
	return warnings
}

func resembles(folded, name string) bool {
	stem, _, _ := strings.Cut(name, "_")
	if len(folded) > 2*len(name) {
		return false
	}
	return strings.HasPrefix(folded, stem) || len(name) > 4 && levenshtein.ComputeDistance(folded, fold(name)) <= 1
}
