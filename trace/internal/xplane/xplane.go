// Package xplane reads the profiles that JAX writes, which are XSpace protobufs.
//
// A profile records each chunk that XLA's BFC allocator hands out and takes back, but neither the
// pool's regions nor its settings. Those are worked out from the recorded fragmentation. A TPU
// records the same events, from an allocator of another kind.
package xplane

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/internal/infile"
	"github.com/allocsim/allocsim/internal/xlapool"
	"github.com/allocsim/allocsim/trace/internal/allocator"
	"github.com/allocsim/allocsim/trace/internal/input"
	"github.com/allocsim/allocsim/trace/internal/ledger"
	"github.com/allocsim/allocsim/trace/model"
	"github.com/allocsim/allocsim/units"
)

// Read returns the trace of the device that was asked for, or else of the likeliest one.
func Read(in *infile.File, asked *int) (*model.Header, model.Source, error) {
	profile, err := readJAXProfile(in)
	if err != nil {
		return nil, nil, err
	}
	return profile.trace(asked)
}

func (p *jaxProfile) trace(asked *int) (*model.Header, model.Source, error) {
	header := &model.Header{Clock: model.HostClock}
	number, err := input.ChooseDevice(p.deviceUses(), asked, header)
	if err != nil {
		return nil, nil, err
	}
	device := p.devices[number]
	ledger.Sort(device.events, true)
	log := ledger.NewLog(device.events, ledger.Has{Addresses: true, Totals: true})
	pool := device.findPool(log)
	oom, waitWarnings := device.describeWaits(pool.Regions)

	header.Start.Blocks, header.Stacks = log.StartBlocks(), p.operators.Stacks
	header.Recorded = model.Recorded{
		Policies: pool.policies(), Hardware: p.deviceName(number), Addresses: log.HasAddresses(),
		Unverifiable: log.Unverifiable(pool.midRun), PeakPoolBytes: pool.size, Limit: device.limit, OOM: oom,
	}
	header.Recorded.Job = p.job(header.Recorded.Hardware)
	if pool.midRun {
		header.Start.PoolBytes = pool.size
	}
	if pool.Refused {
		header.Recorded.Capacity = pool.size
	}
	poolWarnings := pool.warnings()
	if device.isTPU {
		header.Recorded.Policies, header.Recorded.Presumed, header.Recorded.Profile = nil, allocator.TPU, allocator.TPUProfile
		header.Recorded.Unverifiable, poolWarnings = "a TPU's allocator is not modelled", device.tpuWarnings()
	}
	header.Warnings = slices.Concat(header.Warnings, log.Warnings(), poolWarnings, waitWarnings, p.warnings())

	var out input.Batcher
	regions := pool.Regions
	for i := range device.events {
		log.AddLost(&out, i)
		if len(regions) > 0 && regions[0].Event == i {
			out.Add(model.Event{Op: model.SegmentAlloc, Time: device.events[i].Time, Address: regions[0].Address, Size: regions[0].Size})
			regions = regions[1:]
		}
		log.Add(&out, i)
	}
	return header, out.Source(), nil
}

// job tells the framework by its operators: TensorFlow names the one behind each request, and JAX at
// most the function that it compiled.
func (p *jaxProfile) job(device string) (job model.Job) {
	job.TensorFlow = slices.ContainsFunc(p.operators.Stacks, func(stack []model.Frame) bool { return !jaxFunction.MatchString(stack[0].Function) })
	for _, plane := range p.space.Planes {
		if strings.Contains(device+plane.Stats.Text("device_vendor"), "AMD") {
			job.Vendor = model.AMD
		}
	}
	return job
}

var jaxFunction = regexp.MustCompile(`^(p?jit|pmap)[(_]`)

// recordedPool is what a profile shows of a device's pool.
type recordedPool struct {
	rebuiltPool
	// size is the pool's size at the end, or 0 if that is unknown.
	size units.Bytes
	// midRun says that the pool was in use before the profile began.
	midRun bool
}

func (d *jaxDevice) findPool(log *ledger.Log) (pool recordedPool) {
	if d.isTPU {
		return pool
	}
	// The regions can be rebuilt only if the allocation of every live block is in the profile.
	if len(log.Initial) == 0 && log.Gaps == 0 {
		if rebuilt, ok := rebuildPool(d.events, d.limit); ok {
			return recordedPool{rebuiltPool: rebuilt, size: sizeOfRegions(rebuilt.Regions, len(d.events))}
		}
	}
	if fillsLimit(d.events, d.limit) {
		pool.Preallocated, pool.size = true, d.limit.RoundDown(xlapool.Granule)
	}
	pool.midRun = len(log.Initial) > 0 || d.firstPeak > d.events[0].Total
	return pool
}

// policies returns the allocators that the pool may be of, likeliest first. Before June 2026 a
// preallocated pool was not partitioned, and some builds collect garbage.
func (p recordedPool) policies() []string {
	preallocated := []allocator.BFC{{}, {Unpartitioned: true}}
	growing := []allocator.BFC{{Growing: true}, {Growing: true, GarbageCollection: true}}
	if p.Preallocated {
		return allocator.Specs(append(preallocated, growing...)...)
	}
	return allocator.Specs(append(growing, preallocated...)...)
}

func (p recordedPool) warnings() (warnings []string) {
	if p.midRun {
		warnings = append(warnings, "The profile starts mid-run, and does not show the layout of the pool at that time.")
	}
	if p.Refused {
		warnings = append(warnings, fmt.Sprintf("The driver refused a region, so the %v that JAX got is taken as the capacity.", p.size))
	}
	if p.size == 0 {
		warnings = append(warnings, "The profile does not tell the size of the pool, nor for certain whether it was preallocated.")
	}
	return warnings
}

func (d *jaxDevice) tpuWarnings() []string {
	warnings := []string{"The profile is of a TPU, whose allocator is not modelled, so no policy is the baseline."}
	if d.reserved > 0 {
		warnings = append(warnings, fmt.Sprintf("The TPU also reserved up to %v for the temporaries of running programs. "+
			"Those are no allocations, so replays lack them.", d.reserved))
	}
	return warnings
}

// describeWaits tells of the requests that had to wait for memory, and returns the last that failed.
func (d *jaxDevice) describeWaits(regions []poolRegion) (oom *model.OOM, warnings []string) {
	if d.stalls > 0 {
		warnings = append(warnings, fmt.Sprintf("Requests that found no memory and waited for a free (%d) appear when they were served.", d.stalls))
	}
	if d.failures == 0 {
		return nil, warnings
	}
	before := slices.IndexFunc(d.events, func(e memoryEvent) bool { return e.Time > d.lastFailure })
	if before < 0 {
		before = len(d.events)
	}
	warnings = append(warnings, fmt.Sprintf("JAX ran out of memory after %d of the %d memory events. The size of the failed request is unknown: "+
		"the profile shows only its 10 s wait, so replays lack it. JAX's error message has the size.", before, len(d.events)))
	return &model.OOM{Time: d.lastFailure, PoolBytes: sizeOfRegions(regions, before)}, warnings
}

// sizeOfRegions adds up the regions that the pool had after so many events.
func sizeOfRegions(regions []poolRegion, events int) (size units.Bytes) {
	for _, region := range regions {
		if region.Event < events {
			size += region.Size
		}
	}
	return size
}

// Find returns the profile in a folder, or "" if there is none.
// It looks where jax.profiler writes, FOLDER/plugins/profile/TIME/HOST.xplane.pb,
// from any folder on that path. It does not choose among several runs or hosts: a guess that was
// wrong would go unnoticed.
func Find(dir string) (string, error) {
	var found []string
	for _, below := range []string{"", "*/", "profile/*/", "plugins/profile/*/"} {
		// Through an FS, so that the folder's own name is no pattern.
		matches, _ := fs.Glob(os.DirFS(dir), below+"*.xplane.pb*")
		for _, match := range matches {
			if _, ending, _ := strings.Cut(match, ".xplane.pb"); ending == "" || ending == ".gz" || ending == ".zst" {
				found = append(found, filepath.Join(dir, filepath.FromSlash(match)))
			}
		}
	}
	switch len(found) {
	case 0:
		return "", nil
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("it holds %d JAX profiles: name one, such as the last, %s", len(found), found[len(found)-1])
}
