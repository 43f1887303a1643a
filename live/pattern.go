package live

import (
	"cmp"
	_ "embed"
	"fmt"

	"github.com/allocsim/allocsim/live/internal/cuda"
	"github.com/allocsim/allocsim/live/internal/memory"
	"github.com/allocsim/allocsim/units"
)

//go:embed pattern.ptx
var patternPTX string

const wordSize units.Bytes = 8

// pattern fills blocks and tests them, on the device. Every word of every block is different, so
// a copy that is short, shifted or of another block is noticed.
type pattern struct {
	device *cuda.Device
	stream cuda.Stream
	kernel cuda.Kernel
	// report is a word that stays 0 until the kernel writes the address of a wrong word to it.
	report units.Address
}

func newPattern(device *cuda.Device, stream cuda.Stream, m *memory.Memory) (p *pattern, err error) {
	p = &pattern{device: device, stream: stream}
	if p.kernel, err = device.Compile(patternPTX, "pattern"); err != nil {
		return nil, err
	}
	if p.report, err = m.Alloc(wordSize); err != nil {
		return nil, err
	}
	return p, device.Set(stream, units.Extent{Address: p.report, Size: wordSize}, 0)
}

func (p *pattern) fill(extents []units.Extent, seed uint64) error { return p.run(extents, seed, 0) }

func (p *pattern) verify(extents []units.Extent, seed uint64, when string) error {
	if err := p.run(extents, seed, p.report); err != nil {
		return err
	}
	wrong, err := p.device.Read(p.report)
	if wrong != 0 {
		return fmt.Errorf("check: %s, the memory of %v has lost its pattern at %v", when, extents[0], units.Address(wrong))
	}
	return err
}

// run waits for the kernel, so that no later call of the policy pays for it.
func (p *pattern) run(extents []units.Extent, seed uint64, report units.Address) (err error) {
	const threads, mostBlocks = 256, 4096
	for _, extent := range extents {
		words := uint64(extent.Size / wordSize)
		blocks := int(min(words/threads+1, mostBlocks))
		err = cmp.Or(err, p.device.Launch(p.stream, p.kernel, blocks, threads, uint64(extent.Address), words, seed, uint64(report)))
		seed += words
	}
	return cmp.Or(err, p.device.Synchronize())
}
