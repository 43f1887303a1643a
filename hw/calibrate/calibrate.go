// Package calibrate turns the output of the programs in tools/calibrate into a hardware profile.
package calibrate

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/options"
	"github.com/allocsim/allocsim/units"
)

// Profile returns the profile that some files of measurements give; its Text is the file to keep.
//
// The files are the outputs of both programs, and any logs of the calls of replays on the card. They
// are told apart by content. Logs are pooled; where several other files give a figure, the first counts.
//
// The programs cannot measure the peak rates, the alignment and the page size. Those come from
// datasheet, or if it is nil from the shipped profile of the same device; failing that they are assumed.
func Profile(name string, datasheet *hw.Profile, paths ...string) (*hw.Profile, error) {
	m, err := read(paths)
	if err != nil {
		return nil, err
	}
	profile, err := m.profile(name, datasheet)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.Join(paths, ", "), err)
	}
	return profile, nil
}

func (m *measurements) profile(name string, datasheet *hw.Profile) (*hw.Profile, error) {
	if m.card == nil {
		return nil, errors.New("none of the files is the JSON that power.py prints")
	}
	if len(m.timings) == 0 {
		return nil, errors.New("none of the files is the CSV that driver_costs.cu prints")
	}
	if datasheet == nil {
		datasheet, _ = hw.Recognize(m.card.Device)
	}
	w := &writer{datasheet: datasheet}
	w.line("# Made by `simulate calibrate`. In a copy, change the name, and take the mark off a figure that")
	w.line("# you change: a bare value counts as assumed. Time follows the achieved rates, not the peaks.")
	w.line("version = 1")
	w.line("name = %s", quote(name))
	w.line("description = %s", quote(m.card.Device+", measured with driver "+m.card.Driver))
	w.line("devices = [%s]", quote(m.card.Device))
	m.writeRates(w)
	m.writePower(w)
	m.writeCosts(w)
	if len(w.missing) > 0 {
		return nil, fmt.Errorf("the timings have no rows for %s: did driver_costs.cu run to its end?", strings.Join(w.missing, ", "))
	}
	profile, err := hw.Parse("output", []byte(w.text.String()))
	if err != nil {
		return nil, fmt.Errorf("the measurements make no valid profile: %w", err)
	}
	return profile, nil
}

func (m *measurements) writeRates(w *writer) {
	c := m.card
	w.line("\n[memory]")
	if c.FreeBytes > 0 {
		w.measured("capacity", strconv.FormatInt(int64(c.FreeBytes), 10), "free in a new process")
	}
	w.measured("total", strconv.FormatInt(int64(c.TotalBytes), 10), "as the driver gives it")
	w.carry("memory.alignment", "memory.page_size", "memory.bandwidth")
	w.measured("achieved_bandwidth", rate(c.Copy.PerSecond/1e9, "GB/s"), "a long copy, bytes read plus written")
	if link := m.hostLink(); link > 0 {
		w.measured("host_link", rate(link/1e9, "GB/s"), "long copies to and from pinned memory")
	} else {
		w.missing = append(w.missing, "copies to and from the host")
	}
	w.line("\n[compute] # dense 16-bit")
	w.carry("compute.peak_operations")
	w.measured("achieved_operations", rate(c.Matmul.PerSecond/1e12, "TOPS"), "bf16 products of 8192 x 8192 matrices, for 4 s")
}

func (m *measurements) writePower(w *writer) {
	c := m.card
	watts := func(x float64) string { return strconv.FormatFloat(max(x, 0), 'f', 1, 64) }
	w.line("\n[power] # watts")
	w.measured("idle", watts(c.Idle.Watts), "with a context and no work")
	w.measured("memory", watts(c.Copy.Watts-c.Idle.Watts), "above idle, during the long copy")
	w.measured("compute", watts(c.Matmul.Watts-c.Idle.Watts), "above idle, during the matrix products")
	w.measured("limit", watts(c.Limit), "the enforced limit")
}

func (m *measurements) writeCosts(w *writer) {
	w.line("\n[costs] # the host's time; curves are [size, time], joined by straight lines")
	if m.card.CallNanos > 0 {
		w.measured("call", duration(nanos(m.card.CallNanos)), "a call that PyTorch's cache serves, from Python")
	}
	if sync := m.samples("cudaDeviceSynchronize_idle"); sync != nil {
		w.measured("sync", duration(nanos(sync[0].mean())), "cudaDeviceSynchronize on an idle device")
	} else {
		w.missing = append(w.missing, "cudaDeviceSynchronize")
	}
	w.curve(m.preferInPlace("alloc", "cudaMalloc", curveOf(m.samples("cudaMalloc"))))
	w.curve(m.preferInPlace("free", "cudaFree", m.freeCurve()))
	w.curve(m.preferInPlace("reserve", "cuMemAddressReserve", m.reserveCurve()))
	w.curve(m.preferInPlace("create", "cuMemCreate of one page", m.pageCurve("cuMemCreate")))
	w.curve(m.preferInPlace("map", "cuMemMap and cuMemSetAccess of one page", m.pageCurve("cuMemMap", "cuMemSetAccess")))
	w.curve(m.preferInPlace("unmap", "cuMemUnmap of one page", m.pageCurve("cuMemUnmap")))
	w.curve(m.preferInPlace("release", "cuMemRelease of one page", m.pageCurve("cuMemRelease")))
	w.curve("copy", "a copy on the device and the wait for it", curveOf(m.samples("copy_device_to_device_synced")))
}

// writer lays out the TOML by hand, for people to read and change.
type writer struct {
	text      strings.Builder
	datasheet *hw.Profile
	missing   []string
}

func (w *writer) line(format string, args ...any) { _, _ = fmt.Fprintf(&w.text, format+"\n", args...) }

func (w *writer) figure(key, value string, basis hw.Basis, source string) {
	w.line("%s = { value = %s, %s = %s }", key, value, basis, quote(source))
}

func (w *writer) measured(key, value, how string) { w.figure(key, value, hw.Measured, how) }

// carry copies figures from the datasheet, with their marks.
func (w *writer) carry(keys ...string) {
	if w.datasheet == nil {
		return
	}
	for _, f := range w.datasheet.Figures {
		if _, short, _ := strings.Cut(f.Key, "."); slices.Contains(keys, f.Key) {
			w.figure(short, f.Value, f.Basis, f.Source)
		}
	}
}

func (w *writer) curve(key, what string, curve hw.Curve) {
	const pointsPerLine = 4
	if len(curve) == 0 {
		w.missing = append(w.missing, what)
		return
	}
	w.line("%s = { measured = %s, value = [", key, quote(what))
	for points := range slices.Chunk(curve, pointsPerLine) {
		var pairs []string
		for _, p := range points {
			pairs = append(pairs, fmt.Sprintf("[%q, %s],", p.Size.Exact(), duration(p.Cost)))
		}
		w.line("  %s", strings.Join(pairs, " "))
	}
	w.line("] }")
}

// significant rounds to so many digits, since more would only show noise.
func significant(x float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', digits-1, 64), 64)
	return rounded
}

func rate(x float64, unit string) string {
	return quote(strconv.FormatFloat(significant(x, 4), 'f', -1, 64) + " " + unit)
}

func duration(span units.Nanos) string {
	return quote(options.FormatDuration(nanos(significant(float64(span), 3))))
}

// quote makes a TOML string; Go's own quoting has escapes that TOML lacks.
func quote(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		if r == '"' || r == '\\' || unicode.IsControl(r) {
			_, _ = fmt.Fprintf(&quoted, `\u%04x`, r)
		} else {
			quoted.WriteRune(r)
		}
	}
	return `"` + quoted.String() + `"`
}
