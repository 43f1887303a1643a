package units

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

var sizeUnits = map[string]Bytes{
	"": 1, "b": 1, "byte": 1, "bytes": 1,
	"kib": KiB, "mib": MiB, "gib": GiB, "tib": TiB, "pib": TiB << 10, "eib": TiB << 20,
	"ki": KiB, "mi": MiB, "gi": GiB, "ti": TiB, "pi": TiB << 10, "ei": TiB << 20,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "pb": 1e15, "eb": 1e18,
}

// ParseBytes reads a size: a whole number of bytes, or a number with a unit, such as "512MiB" or
// "1.5 GB". KiB, MiB and so on to EiB are powers of 1024; KB, MB and so on to EB are powers of 1000.
// A size with a unit is rounded to the nearest byte. The number is read by ParseAlone.
func ParseBytes(text string) (Bytes, error) {
	n, err := ParseAlone(text)
	if errors.Is(err, ErrAmbiguous) {
		return 0, fmt.Errorf("size %q %w", text, err)
	}
	size, err := n.Whole()
	switch {
	case strings.HasPrefix(n.Plain, "-") && (size != 0 || err != nil):
		return 0, fmt.Errorf("size %q is negative", text)
	case errors.Is(err, errNotNumber), errors.Is(err, errNotWhole) && n.DecimalMark == ',':
		return 0, fmt.Errorf("%q is not a size: write bytes, or a number and a unit, as in 512MiB", text)
	case errors.Is(err, errNotWhole):
		return 0, fmt.Errorf("size %q is not a whole number of bytes", text)
	case errors.Is(err, errOverflow), Bytes(size) > MaxBytes:
		return 0, fmt.Errorf("size %q is above the largest size, %v", text, MaxBytes)
	case err != nil:
		return 0, fmt.Errorf("size %q: %w", text, errors.Unwrap(err))
	}
	return Bytes(size), nil
}

func sizeUnit(name string) (Bytes, error) {
	lower := strings.ToLower(name)
	if unit, ok := sizeUnits[lower]; ok {
		return unit, nil
	}
	if _, ok := sizeUnits[lower+"ib"]; ok {
		return 0, fmt.Errorf("the unit is ambiguous: write %[1]siB (powers of 1024) or %[1]sB (powers of 1000)", strings.ToUpper(name))
	}
	return 0, fmt.Errorf("unknown unit %q: use B, KiB, MiB, GiB, TiB, KB, MB, GB or TB", name)
}

// Exact gives the size in the largest binary unit that divides it, so that ParseBytes reads it
// back unchanged: "4KiB", "1000".
func (b Bytes) Exact() string {
	for i, name := range []string{"TiB", "GiB", "MiB", "KiB"} {
		if unit := TiB >> (10 * i); b != 0 && b%unit == 0 {
			return strconv.FormatInt(int64(b/unit), 10) + name
		}
	}
	return strconv.FormatInt(int64(b), 10)
}
