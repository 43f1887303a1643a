package hw

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/internal/tomlfile"
	"github.com/allocsim/allocsim/units"
)

// field ties a key of the file to its place in a Profile.
type field struct {
	key   string
	value quantity
}

// quantity is a pointer to a figure, typed by what the figure measures.
type quantity interface {
	read(*tomlfile.Value) error
	// check reports a value outside the range in which the simulator's arithmetic is safe.
	check() error
	// toml gives the value in a form that read gives back exactly.
	toml() string
}

var sections = []string{"memory", "compute", "sram", "power", "costs"}

// fieldsOf lists every figure in the order of the file.
func fieldsOf(p *Profile, sram *SRAM) []field {
	return []field{
		{"memory.capacity", size{&p.Capacity, 1}},
		{"memory.total", size{&p.TotalBytes, 1}},
		{"memory.alignment", size{&p.Alignment, 1}},
		{"memory.page_size", size{&p.PageSize, 1}},
		{"memory.max_regions", count{&p.MaxRegions}},
		{"memory.max_region_size", size{&p.MaxRegionSize, 0}},
		{"memory.bandwidth", rate{&p.Bandwidth, "B/s"}},
		{"memory.achieved_bandwidth", rate{&p.AchievedBandwidth, "B/s"}},
		{"memory.host_link", rate{&p.HostLink, "B/s"}},
		{"compute.peak_operations", rate{&p.PeakOperations, "OPS"}},
		{"compute.achieved_operations", rate{&p.AchievedOperations, "OPS"}},
		{"sram.capacity", size{&sram.Capacity, 1}},
		{"sram.bandwidth", rate{&sram.Bandwidth, "B/s"}},
		{"power.idle", watts{&p.Power.Idle}},
		{"power.memory", watts{&p.Power.Memory}},
		{"power.sram", watts{&p.Power.SRAM}},
		{"power.compute", watts{&p.Power.Compute}},
		{"power.limit", watts{&p.Power.Limit}},
		{"costs.call", span{&p.Costs.Call}},
		{"costs.sync", span{&p.Costs.Sync}},
		{"costs.alloc", curve{&p.Costs.Alloc, longestCost}},
		{"costs.free", curve{&p.Costs.Free, longestCost}},
		{"costs.reserve", curve{&p.Costs.Reserve, longestCost}},
		{"costs.create", curve{&p.Costs.Create, longestCall}},
		{"costs.map", curve{&p.Costs.Map, longestCall}},
		{"costs.unmap", curve{&p.Costs.Unmap, longestCall}},
		{"costs.release", curve{&p.Costs.Release, longestCall}},
		{"costs.copy", curve{&p.Costs.Copy, longestCost}},
	}
}

// The bounds lie far outside real devices. The lowest rate also catches a forgotten unit.
const (
	largestSize = 1024 * units.TiB
	lowestRate  = 1e6
	highestRate = 1e21
	mostWatts   = 1e7
	longestCall = units.Second
	longestCost = 3600 * units.Second
)

type size struct {
	at    *units.Bytes
	least units.Bytes
}

func (s size) read(v *tomlfile.Value) (err error) {
	*s.at, err = v.Bytes()
	return err
}

func (s size) check() error {
	if *s.at < s.least || *s.at > largestSize {
		return fmt.Errorf("%v is not between %v and %v", *s.at, s.least, largestSize)
	}
	return nil
}

func (s size) toml() string { return strconv.Quote(s.at.Exact()) }

type count struct{ at *int }

func (c count) read(v *tomlfile.Value) error {
	n, err := v.Int()
	*c.at = int(min(max(n, -1), math.MaxInt))
	return err
}

func (c count) check() error {
	if *c.at < 0 {
		return errors.New("it is negative; 0 means no limit")
	}
	return nil
}

func (c count) toml() string { return strconv.Itoa(*c.at) }

type rate struct {
	at   *float64
	unit string
}

// readScaled reads a bare number, or text that ends in a unit with one of the prefixes. fault is
// the message for any other text.
func readScaled(v *tomlfile.Value, unit string, prefixes map[string]float64, fault string) (x, scale float64, err error) {
	if v.Kind != tomlfile.String {
		x, err = v.Float()
		return x, 1, err
	}
	n, err := units.ParseAlone(v.Text)
	if errors.Is(err, units.ErrAmbiguous) {
		return 0, 1, v.Errorf("%q %w", v.Text, err)
	}
	prefix, hasUnit := strings.CutSuffix(n.Unit, unit)
	scale, known := prefixes[prefix]
	if x, err = strconv.ParseFloat(n.Plain, 64); err != nil || !hasUnit || !known {
		return 0, 1, v.Errorf("%q %s", v.Text, fault)
	}
	return x, scale, nil
}

var ratePrefixes = map[string]float64{
	"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15,
	"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40,
}

func (r rate) read(v *tomlfile.Value) error {
	x, scale, err := readScaled(v, r.unit, ratePrefixes,
		fmt.Sprintf(`is not a rate: write a number per second, or as in "800 G%[1]s" or "1.5 T%[1]s"`, r.unit))
	if *r.at = x; v.Kind == tomlfile.String {
		*r.at = math.Round(x * scale)
	}
	return err
}

func (r rate) check() error {
	if !(*r.at >= lowestRate && *r.at <= highestRate) {
		return fmt.Errorf(`%[1]g %[2]s is not between %[3]g and %[4]g: a bare number is per second, so give a unit, as in "800 G%[2]s"`,
			*r.at, r.unit, lowestRate, highestRate)
	}
	return nil
}

func (r rate) toml() string {
	prefix, scale := " G", 1e9
	if r.unit == "OPS" && *r.at >= 1e12 {
		prefix, scale = " T", 1e12
	}
	if math.Round(*r.at/scale*scale) != *r.at {
		return strconv.FormatFloat(*r.at, 'e', -1, 64)
	}
	return strconv.Quote(strconv.FormatFloat(*r.at/scale, 'f', -1, 64) + prefix + r.unit)
}

type watts struct{ at *float64 }

func (w watts) read(v *tomlfile.Value) error {
	x, perWatt, err := readScaled(v, "W", map[string]float64{"": 1, "m": 1000},
		`is not a power: write a number of watts, or as in "70 W" or "250 mW"`)
	*w.at = x / perWatt
	return err
}

func (w watts) check() error {
	if !(*w.at >= 0 && *w.at <= mostWatts) {
		return fmt.Errorf("%g W is not between 0 and %g", *w.at, mostWatts)
	}
	return nil
}

func (w watts) toml() string { return strconv.FormatFloat(*w.at, 'g', -1, 64) }

type span struct{ at *units.Nanos }

func (s span) read(v *tomlfile.Value) (err error) {
	*s.at, err = v.Nanos()
	return err
}

func (s span) check() error { return checkCost(*s.at, longestCall) }

func (s span) toml() string { return strconv.Quote(options.FormatDuration(*s.at)) }

func checkCost(cost, longest units.Nanos) error {
	if cost < 0 || cost > longest {
		return fmt.Errorf("%v is not between 0 and %v", cost, longest)
	}
	return nil
}

type curve struct {
	at      *Curve
	longest units.Nanos
}

// read takes a list of [size, duration] pairs, or one duration for every size.
func (c curve) read(v *tomlfile.Value) error {
	if v.Kind != tomlfile.Array {
		cost, err := v.Nanos()
		*c.at = Curve{{Cost: cost}}
		return err
	}
	*c.at = make(Curve, len(v.Items))
	for i, pair := range v.Items {
		if pair.Kind != tomlfile.Array || len(pair.Items) != 2 {
			return pair.Errorf(`a curve is a list of pairs, as in [["2MiB", "50us"], ["1GiB", "120us"]]`)
		}
		var err error
		if (*c.at)[i].Size, err = pair.Items[0].Bytes(); err != nil {
			return err
		}
		if (*c.at)[i].Cost, err = pair.Items[1].Nanos(); err != nil {
			return err
		}
	}
	return nil
}

func (c curve) check() error {
	previous := units.Bytes(-1)
	for _, point := range *c.at {
		if point.Size <= previous {
			return fmt.Errorf("sizes must rise from 0 up, and %v does not", point.Size)
		}
		if err := checkCost(point.Cost, c.longest); err != nil {
			return err
		}
		previous = point.Size
	}
	return nil
}

func (c curve) toml() string {
	pairs := make([]string, len(*c.at))
	for i, point := range *c.at {
		pairs[i] = "[" + size{at: &point.Size}.toml() + ", " + span{&point.Cost}.toml() + "]"
	}
	return "[" + strings.Join(pairs, ", ") + "]"
}
