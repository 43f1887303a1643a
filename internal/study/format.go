package study

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/units"
)

// Unit is the kind of a quantity.
type Unit int

// The units. A Ratio is shown as a percentage.
const (
	Plain Unit = iota
	Bytes
	Nanoseconds
	Ratio
	Joules
	Watts
)

// Format writes a value to about three digits, and NaN as nothing.
func (u Unit) Format(v float64) string {
	switch {
	case math.IsNaN(v):
		return ""
	case u == Bytes:
		return Size(v)
	case u == Ratio:
		return percent(v)
	case u == Plain:
		return digits(v)
	}
	divisor, name := u.Scale(math.Abs(v))
	return digits(v/divisor) + " " + name
}

// Scale returns the multiple of the unit that suits values up to top, and its name.
func (u Unit) Scale(top float64) (divisor float64, name string) {
	step, names := 1000.0, []string{""}
	divisor = 1
	switch u {
	case Bytes:
		step, names = 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	case Nanoseconds:
		names = []string{"ns", "µs", "ms", "s"}
	case Joules:
		divisor, names = 1e-9, []string{"nJ", "µJ", "mJ", "J", "kJ", "MJ"}
	case Watts:
		divisor, names = 1e-6, []string{"µW", "mW", "W", "kW"}
	case Ratio:
		return 0.01, "%"
	case Plain:
	}
	for len(names) > 1 && top >= divisor*step*(1-1e-9) {
		divisor, names = divisor*step, names[1:]
	}
	return divisor, names[0]
}

// Size writes a number of bytes.
func Size(bytes float64) string { return units.Bytes(math.Round(bytes)).String() }

// Signed writes a ratio as a change: "+1.5%".
func Signed(ratio float64) string {
	if ratio > 0 {
		return "+" + percent(ratio)
	}
	return Ratio.Format(ratio)
}

// percent never rounds a value that is not zero to zero, which would claim a perfect result.
func percent(ratio float64) string {
	switch p := math.Abs(100 * ratio); {
	case p == 0:
		return "0%"
	case p < 0.05:
		return strconv.FormatFloat(100*ratio, 'f', min(int(-math.Floor(math.Log10(p))), 6), 64) + "%"
	case p < 99.95:
		return fmt.Sprintf("%.1f%%", 100*ratio)
	}
	return Grouped(int64(math.Round(100*ratio))) + "%"
}

func digits(v float64) string {
	size := math.Abs(v)
	switch {
	case size == 0:
		return "0"
	case size >= 99.95:
		return Grouped(int64(math.Round(v)))
	}
	return strconv.FormatFloat(v, 'f', min(2-int(math.Floor(math.Log10(size*1.0005))), 9), 64)
}

// Grouped writes a number with commas between its thousands.
func Grouped(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0 && !strings.HasSuffix(text[:i], "-"); i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Count writes a number with its noun: "1 run", "3 runs", "2 policies".
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "y"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%s %s", Grouped(int64(n)), noun)
}
