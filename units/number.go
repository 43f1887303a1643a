package units

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// The errors of a Number complete a sentence that begins with the number, or with its name.
var (
	// ErrAmbiguous is the cause when a number is refused because it can be read in two ways.
	ErrAmbiguous = errors.New("is ambiguous: its mark could separate thousands or decimals; write it without one")

	errNotNumber = errors.New("is not a number")
	errNotWhole  = errors.New("is not a whole number")
	errOverflow  = errors.New("is too large: it overflows")
)

var (
	// The digits and the exponent are kept short so that no input can ask for a huge number.
	numberParts = regexp.MustCompile(`^([+-]?)([\d.,](?:[\d., ]{0,80}[\d.,])?)([eE][+-]?\d{1,3})?\s*([A-Za-z][A-Za-z/]*)?$`)
	// Groups are of three digits, or of two before the last as in India.
	groupedDigits = regexp.MustCompile(`^[1-9]\d{0,2}(?:(?:[., ]\d{3})+|(?:,\d\d)+,\d{3})$`)
	dropMarks     = strings.NewReplacer(".", "", ",", "", " ", "")
	// The lone bytes are the no-break space and the apostrophe of Windows' code pages.
	respell   = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ", "'", " ", "’", " ", "\xa0", " ", "\x92", " ", "−", "-")
	listComma = regexp.MustCompile(`,(\d{0,2}|\d{4,})(\D|$)`)
)

// Number is a number as people and spreadsheets write it: 1048576, 1,048,576, 1.048.576,0,
// 1 048 576, 1_048_576, 1.048576e6 or 0x100000, with or without a unit.
type Number struct {
	// Plain is the number as package strconv reads it: in decimal, ungrouped, with a point.
	Plain string
	// Unit is the word after the number, if any.
	Unit string
	// DecimalMark is '.' or ',' if the number shows which of them its writer uses, or else 0.
	DecimalMark byte
	// Ambiguous says that the only mark could as well separate thousands, as in 1,024 and 1.024.
	// Plain takes it for a decimal mark.
	Ambiguous bool
	// MayBeList says that a comma is not followed by three digits, as in 1,0 and 10,20,300.
	MayBeList bool
}

// ParseNumber takes a number apart. decimalMark is '.' or ',' if it is known which of them the
// writer uses, and then no number is Ambiguous; it is 0 otherwise.
func ParseNumber(text string, decimalMark byte) (Number, error) {
	text = respell.Replace(text)
	// An underscore separates groups as a space does or, as in Go, may stand anywhere.
	n, err := parseNumber(strings.ReplaceAll(text, "_", " "), decimalMark)
	if err != nil {
		return parseNumber(strings.ReplaceAll(text, "_", ""), decimalMark)
	}
	return n, nil
}

func parseNumber(text string, decimalMark byte) (Number, error) {
	text = strings.TrimSpace(text)
	if hex, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok {
		if n, err := strconv.ParseUint(hex, 16, 64); err == nil {
			return Number{Plain: strconv.FormatUint(n, 10)}, nil
		}
	}
	parts := numberParts.FindStringSubmatch(text)
	if parts == nil {
		return Number{}, errNotNumber
	}
	sign, digits, fraction, exponent := parts[1], parts[2], "", parts[3]
	n := Number{Unit: parts[4], MayBeList: listComma.MatchString(digits)}
	if last := strings.LastIndexAny(digits, ".,"); last >= 0 {
		mark := digits[last]
		other := '.' + ',' - mark
		mayGroup := strings.IndexAny(digits, "., ") == last && exponent == "" && groupedDigits.MatchString(digits)
		if strings.IndexByte(digits, mark) < last || mayGroup && decimalMark == other {
			mark = other
		} else {
			digits, fraction, n.Ambiguous = digits[:last], digits[last:], mayGroup && decimalMark == 0
		}
		// Programs write 1.0e6 with a point in any locale, so that form shows nothing.
		if !n.Ambiguous && exponent == "" {
			n.DecimalMark = mark
		}
	}
	if groupedDigits.MatchString(digits) && (!strings.Contains(digits, ".") || !strings.Contains(digits, ",")) {
		digits = dropMarks.Replace(digits)
	}
	decimal := digits + strings.Replace(fraction, ",", ".", 1)
	if strings.ContainsAny(digits, ".,") || strings.Contains(decimal, " ") || strings.Trim(decimal, ".") == "" {
		return Number{}, errNotNumber
	}
	n.Plain = sign + decimal + exponent
	return n, nil
}

// Round returns the whole number nearest to n. A Unit must be one of size, and multiplies it.
func (n Number) Round() (int64, error) { return n.scaled(true) }

// Whole is Round, but refuses a fraction unless a unit above the byte follows it.
func (n Number) Whole() (int64, error) { return n.scaled(false) }

func (n Number) scaled(round bool) (int64, error) {
	unit, err := sizeUnit(n.Unit)
	if err != nil {
		return 0, fmt.Errorf("cannot be read: %w", err)
	}
	value, ok := new(big.Rat).SetString(n.Plain)
	if !ok {
		return 0, errNotNumber
	}
	if !value.IsInt() && unit == 1 && !round {
		return 0, errNotWhole
	}
	value.Mul(value, big.NewRat(int64(unit), 1)).Add(value, big.NewRat(1, 2))
	nearest := new(big.Int).Div(value.Num(), value.Denom())
	if !nearest.IsInt64() {
		return 0, errOverflow
	}
	return nearest.Int64(), nil
}

// ParseAlone reads a number that has no others around it to show its decimal mark, as in a flag or
// a setting. There 1.024 is a fraction and 1,024 is whole; 1,024 MiB is refused with ErrAmbiguous.
func ParseAlone(text string) (Number, error) {
	n, err := ParseNumber(text, 0)
	if !n.Ambiguous {
		return n, err
	}
	if unit, _ := sizeUnit(n.Unit); unit != 1 && strings.Contains(text, ",") {
		return Number{}, ErrAmbiguous
	}
	return ParseNumber(text, '.')
}

// ParseWhole reads a count or another whole number without a unit, such as 1,000,000, 1e6 or 4.0.
// It refuses 1.000, which some would read as a thousand, and 1,0, which may be a list.
func ParseWhole[N int | int64 | uint64](text string) (N, error) {
	var whole N
	n, err := ParseAlone(text)
	if err != nil || n.Unit != "" || n.MayBeList {
		return 0, fmt.Errorf("%q %w", text, errNotWhole)
	}
	value, _ := new(big.Rat).SetString(n.Plain)
	if written, _ := ParseNumber(n.Plain, 0); written.Ambiguous || !value.IsInt() {
		return 0, fmt.Errorf("%q %w", text, errNotWhole)
	}
	if _, err := fmt.Sscan(value.Num().String(), &whole); err != nil {
		return 0, fmt.Errorf("%q is out of range", text)
	}
	return whole, nil
}
