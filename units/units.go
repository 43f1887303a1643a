// Package units gives sizes, addresses and virtual time types of their own, so that the
// compiler keeps them apart. It also holds the one grammar by which allocsim reads numbers.
package units

import (
	"fmt"
	"time"
)

// Bytes is a size in bytes.
type Bytes int64

// Binary multiples of a byte.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// MaxBytes bounds every size that allocsim accepts: 1 EiB, which leaves room to round and add
// sizes without overflow.
const MaxBytes Bytes = 1 << 60

// RoundUp returns the least multiple of step that is not below b.
func (b Bytes) RoundUp(step Bytes) Bytes {
	if step&(step-1) == 0 {
		return (b + step - 1) &^ (step - 1)
	}
	return (b + step - 1) / step * step
}

// RoundDown returns the greatest multiple of step that is not above b, which must not be negative.
func (b Bytes) RoundDown(step Bytes) Bytes { return b - b%step }

// String gives the size to about three digits, for people: "1.50 GiB".
func (b Bytes) String() string {
	if b < KiB && b > -KiB {
		return fmt.Sprintf("%d B", int64(b))
	}
	value, names := float64(b)/1024, []string{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for (value >= 1024 || value <= -1024) && len(names) > 1 {
		value, names = value/1024, names[1:]
	}
	if value == float64(int64(value)) || value >= 100 || value <= -100 {
		return fmt.Sprintf("%.0f %s", value, names[0])
	}
	return fmt.Sprintf("%.2f %s", value, names[0])
}

// Address is a position in a device's address space.
type Address uint64

// Add returns the address n bytes further on.
func (a Address) Add(n Bytes) Address { return a + Address(n) }

// Sub returns the distance from base up to a.
func (a Address) Sub(base Address) Bytes { return Bytes(a - base) }

// RoundUp returns the least multiple of alignment that is not below a.
func (a Address) RoundUp(alignment Bytes) Address {
	step := Address(alignment)
	if step&(step-1) == 0 {
		return (a + step - 1) &^ (step - 1)
	}
	return (a + step - 1) / step * step
}

// String gives the address in hexadecimal.
func (a Address) String() string { return fmt.Sprintf("%#x", uint64(a)) }

// Extent is a run of addresses.
type Extent struct {
	Address Address
	Size    Bytes
}

// End returns the first address after the extent.
func (e Extent) End() Address { return e.Address.Add(e.Size) }

// String gives the extent as a half-open range.
func (e Extent) String() string { return fmt.Sprintf("[%v, %v)", e.Address, e.End()) }

// Nanos is an instant or a span of virtual time, in nanoseconds.
type Nanos int64

// Multiples of a nanosecond.
const (
	Microsecond Nanos = 1000
	Millisecond       = 1000 * Microsecond
	Second            = 1000 * Millisecond
)

// Seconds returns the span in seconds.
func (n Nanos) Seconds() float64 { return float64(n) / float64(Second) }

// String gives the span as Go writes a duration: "1.5ms".
func (n Nanos) String() string { return time.Duration(n).String() }
