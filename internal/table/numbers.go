package table

import (
	"cmp"
	"errors"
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

var errNotNumber = errors.New("is not a number")

// Each assumption completes a sentence that begins with its column.
const (
	assumedThousands = "a mark that could separate thousands or decimals, as in 1,024, was read as separating thousands"
	assumedDecimals  = "a mark that could separate thousands or decimals, as in 1,024, was read as separating decimals"
	lostDigits       = "numbers such as 1.16E+10 have probably lost digits in a spreadsheet, and were read as written; " +
		"format the column as whole numbers and save it again"
)

// numbers reads the numbers of one file, which all have the same decimal mark.
type numbers struct {
	// decimalMark is '.' or ',', or 0 until a number has shown which.
	decimalMark byte
	// thousandsMark is the mark of a whole number such as 1.024, which was assumed to separate thousands, or "".
	thousandsMark string
}

func (n *numbers) parse(text string, unitAllowed bool) (units.Number, error) {
	v, err := units.ParseNumber(text, n.decimalMark)
	if err != nil || v.Unit != "" && !unitAllowed {
		return v, errNotNumber
	}
	n.decimalMark = cmp.Or(n.decimalMark, v.DecimalMark)
	return v, nil
}

// decimal returns a number that need not be whole as package strconv reads it, and says what it had to assume.
func (n *numbers) decimal(text string) (plain, assumption string, err error) {
	v, err := n.parse(text, false)
	switch {
	case v.Ambiguous && n.thousandsMark != "" && strings.Contains(text, n.thousandsMark):
		v.Plain, assumption = strings.Replace(v.Plain, ".", "", 1), assumedThousands
	case v.Ambiguous:
		assumption = assumedDecimals
	case looksRounded(v.Plain):
		assumption = lostDigits
	}
	return v.Plain, assumption, err
}

// whole reads a whole number, and says what it had to assume.
func (n *numbers) whole(text string, mode wholeMode) (value int64, assumption string, err error) {
	v, err := n.parse(text, mode == withUnit)
	switch {
	case err != nil:
		return 0, "", err
	case v.Ambiguous:
		// Only 1.000, or a unit, makes a whole number of both readings.
		if _, err := v.Whole(); err == nil && (v.Unit != "" && !isByte(v.Unit) || strings.Contains(text, ".")) {
			return 0, "", units.ErrAmbiguous
		}
		v.Plain, assumption = strings.Replace(v.Plain, ".", "", 1), assumedThousands
		n.thousandsMark = string(text[strings.IndexAny(text, ".,")])
	case looksRounded(v.Plain):
		assumption = lostDigits
	}
	if mode == rounded {
		value, err = v.Round()
	} else {
		value, err = v.Whole()
	}
	return value, assumption, err
}

func isByte(unit string) bool { return unit[0] == 'b' || unit[0] == 'B' }

// looksRounded tells a spreadsheet's 1.16E+10 from a deliberate 1.0e6 or an exact 1.024E+03.
func looksRounded(plain string) bool {
	mantissa, power, _ := strings.Cut(strings.ToLower(plain), "e+")
	exponent, _ := strconv.Atoi(power)
	digits, fraction, _ := strings.Cut(mantissa, ".")
	significant := len(strings.Trim(digits+fraction, "+-0"))
	return exponent > len(fraction) && (significant > 1 || strings.Contains(plain, "E") && exponent >= 10)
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

// parseUint is the fast path for addresses, which alone may fill all 64 bits.
func parseUint(text string) (uint64, bool) {
	base := 10
	if len(text) > 2 && strings.EqualFold(text[:2], "0x") {
		text, base = text[2:], 16
	}
	n, err := strconv.ParseUint(text, base, 64)
	return n, err == nil
}

func allDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
