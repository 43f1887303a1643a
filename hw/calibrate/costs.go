package calibrate

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/units"
)

// mean estimates the mean by Swanson's rule. A run pays the sum of its calls, and their times have
// long tails, so the median is too low; the samples' own mean would follow a single stall.
func (s sample) mean() float64 {
	tail := 0.3
	if s.count > 3 && s.count < 10 {
		tail = 1 / float64(s.count) // the two percentiles are then the fastest call and the slowest
	}
	return s.median + float64(tail*(s.p10-s.median)) + float64(tail*(s.p90-s.median))
}

func nanos(x float64) units.Nanos { return units.Nanos(math.Round(x)) }

func curveOf(samples []sample) hw.Curve {
	curve := make(hw.Curve, len(samples))
	for i, s := range samples {
		curve[i] = hw.Point{Size: s.size, Cost: nanos(s.mean())}
	}
	return curve
}

// with returns the first timings that have all the operations, or nil.
func (m *measurements) with(ops ...string) timings {
	for _, t := range m.timings {
		if !slices.ContainsFunc(ops, func(op string) bool { return t[op] == nil }) {
			return t
		}
	}
	return nil
}

func (m *measurements) samples(op string) []sample { return m.with(op)[op] }

// freeCurve charges a free with what it leaves for the next allocation to wait for: after a free of
// several GiB, that is more than the free itself.
func (m *measurements) freeCurve() hw.Curve {
	t := m.with("cudaFree")
	curve := curveOf(t["cudaFree"])
	if pairs := curveOf(t["cudaFree_then_cudaMalloc"]); len(pairs) > 0 {
		alloc := curveOf(t["cudaMalloc"])
		for i, p := range curve {
			curve[i].Cost = max(p.Cost, pairs.At(p.Size)-alloc.At(p.Size))
		}
	}
	return curve
}

// reserveCurve falls back on the first version of the program, which timed reservations by page size.
func (m *measurements) reserveCurve() hw.Curve {
	const op = "cuMemAddressReserve"
	if samples := m.samples(op); samples != nil {
		return curveOf(samples)
	}
	return curveOf(m.samples(op + "/page=128MiB"))
}

// pageCurve is the cost of some calls for one page, by the size of the page. PyTorch makes its pages
// shareable between processes, which costs more. That surcharge is found within one file, so that it
// can be added to the plain costs of another.
func (m *measurements) pageCurve(calls ...string) hw.Curve {
	var curve hw.Curve
	for _, page := range m.pageSizes(calls[0]) {
		var cost float64
		for _, call := range calls {
			plain := call + "/page=" + page.Exact()
			if m.samples(plain) == nil {
				return nil
			}
			cost += perPage(m.samples(plain), page).mean()
			if t := m.with(plain, plain+"/shareable"); t != nil {
				cost += max(perPage(t[plain+"/shareable"], page).median-perPage(t[plain], page).median, 0)
			}
		}
		curve = append(curve, hw.Point{Size: page, Cost: nanos(cost)})
	}
	return curve
}

func (m *measurements) pageSizes(call string) []units.Bytes {
	sizes := map[units.Bytes]bool{}
	for _, t := range m.timings {
		for op := range t {
			if text, ok := strings.CutPrefix(op, call+"/page="); ok {
				if size, err := units.ParseBytes(text); err == nil && size > 0 {
					sizes[size] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(sizes))
}

// perPage takes the longest run of pages, which has the most calls behind it.
func perPage(samples []sample, page units.Bytes) sample {
	s := samples[len(samples)-1]
	pages := float64(cmp.Or(s.size/page, 1))
	return sample{size: page, count: s.count, p10: s.p10 / pages, median: s.median / pages, p90: s.p90 / pages}
}

// hostLink is the mean of the rates each way for the longest copies, or 0.
func (m *measurements) hostLink() float64 {
	var rate float64
	for _, op := range []string{"copy_host_to_device_synced", "copy_device_to_host_synced"} {
		samples := m.samples(op)
		if samples == nil {
			return 0
		}
		longest := samples[len(samples)-1]
		rate += float64(longest.size) * float64(units.Second) / longest.mean()
	}
	return rate / 2
}
