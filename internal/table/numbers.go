package table

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/units"
)

// wholeMode says what a whole number may be written as.
type wholeMode uint8

const (
	exactly wholeMode = iota
	rounded
	withUnit
)

// Errors and assumptions read on from the value or column that they are about.
var (
	errNotNumber = errors.New("is not a number")
	errNotWhole  = errors.New("is not a whole number")
	errTooLarge  = errors.New("is too large: it overflows")
	errAmbiguous = errors.New("is ambiguous: its mark could separate thousands or decimals; write it without one")
)

const (
	assumedThousands = "a mark that could separate thousands or decimals, as in 1,024, was read as separating thousands"
	lostDigits       = "numbers such as 1.16E+10 have probably lost digits in a spreadsheet, and were read as written; " +
		"format the column as whole numbers and save it again"
)

var (
	numberParts = regexp.MustCompile(`^([+-]?)([\d.,](?:[\d., ]{0,60}[\d.,])?)(?:([eE])([+-]?\d{1,3}))? *([A-Za-z]*)$`)
	// Groups are of three digits, or of two before the last as in India.
	groupedDigits = regexp.MustCompile(`^[1-9]\d{0,2}(?:(?:[., ]\d{3})+|(?:,\d\d)+,\d{3})$`)
	respell       = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ", "'", " ", "’", " ", "_", " ", "−", "-")
)

// numbers reads the numbers of one file, which all have the same decimal mark.
type numbers struct {
	// decimalMark is '.' or ',', or 0 until a number has shown which.
	decimalMark byte
}

// number is a cell taken apart.
type number struct {
	sign, digits, fraction, exponent, unit string
	capitalE                               bool
	// doubtfulMark stands between digits and fraction, if it could as well separate thousands.
	doubtfulMark byte
}

func (n *numbers) parse(text string) (number, error) {
	parts := numberParts.FindStringSubmatch(respell.Replace(strings.TrimSpace(text)))
	if parts == nil {
		return number{}, errNotNumber
	}
	v := number{sign: parts[1], digits: parts[2], capitalE: parts[3] == "E", exponent: parts[4], unit: parts[5]}
	mark := n.decimalMark
	if last := strings.LastIndexAny(v.digits, ".,"); last >= 0 {
		mark = v.digits[last]
		other := '.' + ',' - mark
		alone := len(v.digits)-last == 4 && last <= 3 && strings.IndexAny(v.digits, "., ") == last
		switch mayGroup := alone && v.exponent == "" && groupedDigits.MatchString(v.digits); {
		case strings.IndexByte(v.digits, mark) < last, mayGroup && n.decimalMark == other:
			mark = other
		case mayGroup && n.decimalMark == 0:
			v.doubtfulMark = mark
			fallthrough
		default:
			v.digits, v.fraction = v.digits[:last], v.digits[last+1:]
		}
	}
	if groupedDigits.MatchString(v.digits) && (!strings.Contains(v.digits, ".") || !strings.Contains(v.digits, ",")) {
		v.digits = strings.NewReplacer(".", "", ",", "", " ", "").Replace(v.digits)
	}
	if !allDigits(v.digits + v.fraction) {
		return number{}, errNotNumber
	}
	// Programs write 1.0e6 with a point in any locale, so that form teaches nothing.
	if n.decimalMark == 0 && v.doubtfulMark == 0 && v.exponent == "" {
		n.decimalMark = mark
	}
	return v, nil
}

// plain gives the number as Go reads one.
func (v number) plain() string {
	return v.sign + cmp.Or(v.digits, "0") + "." + cmp.Or(v.fraction, "0") + "e" + cmp.Or(v.exponent, "0")
}

// looksRounded tells a spreadsheet's 1.16E+10 from a deliberate 1.0e6 or an exact 1.024E+03.
func (v number) looksRounded() bool {
	exponent, _ := strconv.Atoi(v.exponent)
	significant := len(strings.Trim(v.digits+v.fraction, "0"))
	return strings.HasPrefix(v.exponent, "+") && exponent > len(v.fraction) && (significant > 1 || v.capitalE && exponent >= 10)
}

func (n *numbers) float(text string) (float64, error) {
	v, err := n.parse(text)
	if err != nil || v.unit != "" {
		return 0, errNotNumber
	}
	value, err := strconv.ParseFloat(v.plain(), 64)
	if err != nil {
		return 0, errTooLarge
	}
	return value, nil
}

// whole reads a whole number, and says what it had to assume.
func (n *numbers) whole(text string, mode wholeMode) (value int64, assumption string, err error) {
	if u, ok := parseUint(text); ok && u < 1<<63 {
		return int64(u), "", nil
	}
	v, err := n.parse(text)
	if err != nil || v.unit != "" && mode != withUnit {
		return 0, "", errNotNumber
	}
	unit, err := units.ParseBytes("1" + v.unit)
	if err != nil {
		return 0, "", errors.New("cannot be read: " + cmp.Or(errors.Unwrap(err), err).Error())
	}
	switch {
	case v.doubtfulMark != 0 && (unit > 1 || v.doubtfulMark == '.' && v.fraction == "000"):
		return 0, "", errAmbiguous
	case v.doubtfulMark != 0:
		v.digits, v.fraction, assumption = v.digits+v.fraction, "", assumedThousands
	case v.looksRounded():
		assumption = lostDigits
	}
	exact, _ := new(big.Rat).SetString(v.plain()) // parse has checked every part.
	if !exact.IsInt() && unit == 1 && mode != rounded {
		return 0, "", errNotWhole
	}
	exact.Mul(exact, big.NewRat(int64(unit), 1)).Add(exact, big.NewRat(1, 2))
	nearest := new(big.Int).Div(exact.Num(), exact.Denom())
	if !nearest.IsInt64() {
		return 0, "", errTooLarge
	}
	return nearest.Int64(), assumption, nil
}

// ParseSize is units.ParseBytes for a size that stands alone, in a flag or a TOML file, and may
// have its digits grouped. Only a comma before a unit can be read in two ways, as in 1,500 GiB.
func ParseSize(text string) (units.Bytes, error) {
	size, err := units.ParseBytes(text)
	if err == nil {
		return size, nil
	}
	value, _, cause := new(numbers).whole(text, withUnit)
	if errors.Is(cause, errAmbiguous) {
		return 0, fmt.Errorf("size %q %w", text, cause)
	}
	// A lone point is a decimal point here, so 1.024 is no size.
	lonePoint := strings.Count(text, ".") == 1 && !strings.Contains(text, ",")
	if cause != nil || lonePoint || value < 0 || units.Bytes(value) > units.MaxBytes {
		return 0, err
	}
	return units.Bytes(value), nil
}

// plainDigits is the fast path: digits alone, of a number that fits.
func plainDigits[T string | []byte](text T) (int64, bool) {
	if len(text) == 0 || len(text) > 19 {
		return 0, false
	}
	var n uint64
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 {
			return 0, false
		}
		n = 10*n + uint64(digit)
	}
	return int64(n), n < 1<<63
}

func parseUint(text string) (uint64, bool) {
	base := 10
	if len(text) > 2 && strings.EqualFold(text[:2], "0x") {
		text, base = text[2:], 16
	}
	n, err := strconv.ParseUint(text, base, 64)
	return n, err == nil
}

func allDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
