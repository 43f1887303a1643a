package hw

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/internal/tomlfile"
)

//go:embed profiles/*.toml
var profileFiles embed.FS

// shippedNames is in the order of listings; the first is the default.
var shippedNames = []string{
	"h200", "h100", "a100-80gb", "a100-40gb", "l4", "rtx4090", "mi300x", "tpu-v5e", "ascend-910b", "ethos-u65",
}

// Load returns the shipped profile of that name, or else reads that file. The caller owns the result.
func Load(nameOrFile string) (*Profile, error) {
	if name := strings.ToLower(nameOrFile); slices.Contains(shippedNames, name) {
		return shipped(name)
	}
	data, err := plaintext.ReadFile(nameOrFile, tomlfile.MaxSize)
	if errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(nameOrFile, `./\`) {
		return nil, fmt.Errorf("hardware %q is neither a shipped profile nor a file: %s", nameOrFile, suggest.Hint(nameOrFile, shippedNames))
	}
	if err != nil {
		return nil, fmt.Errorf("hardware profile: %w", err)
	}
	return Parse(nameOrFile, data)
}

// Default returns the profile that is used when none is named: h200.
func Default() *Profile { return mustShipped(shippedNames[0]) }

// List returns the shipped profiles.
func List() []*Profile {
	profiles := make([]*Profile, len(shippedNames))
	for i, name := range shippedNames {
		profiles[i] = mustShipped(name)
	}
	return profiles
}

// Recognize returns the shipped profile for a device's name as its driver gives it, such as
// "NVIDIA H200". A variant with other figures, such as "NVIDIA H100 PCIe", is not recognised.
func Recognize(deviceName string) (*Profile, bool) {
	for _, name := range shippedNames {
		if p := mustShipped(name); p.Describes(deviceName) {
			return p, true
		}
	}
	return nil, false
}

// Describes reports whether a device's name is among the profile's `devices`, or is its own name.
func (p *Profile) Describes(deviceName string) bool {
	plain := func(name string) string {
		return strings.TrimPrefix(strings.ToLower(strings.Join(strings.Fields(name), "")), "nvidia")
	}
	wanted := plain(deviceName)
	return wanted != "" && (wanted == plain(p.Name) || slices.ContainsFunc(p.devices, func(d string) bool { return plain(d) == wanted }))
}

// parsed keeps each shipped profile by name, since every run asks for one or two.
var parsed sync.Map

// shipped returns a copy of a shipped profile.
func shipped(name string) (*Profile, error) {
	if p, ok := parsed.Load(name); ok {
		return p.(*Profile).clone(), nil
	}
	if !slices.Contains(shippedNames, name) {
		return nil, fmt.Errorf("no shipped profile is called %q: %s", name, suggest.Hint(name, shippedNames))
	}
	data, err := profileFiles.ReadFile("profiles/" + name + ".toml")
	if err != nil {
		return nil, err
	}
	p, err := Parse(name+".toml", data)
	if err != nil {
		return nil, err
	}
	parsed.Store(name, p)
	return p.clone(), nil
}

func (p *Profile) clone() *Profile {
	c := *p
	c.Figures = slices.Clone(p.Figures)
	if p.SRAM != nil {
		c.SRAM = new(*p.SRAM)
	}
	for _, f := range c.fields() {
		if curve, ok := f.value.(curve); ok {
			*curve.at = slices.Clone(*curve.at)
		}
	}
	return &c
}

func mustShipped(name string) *Profile {
	p, err := shipped(name)
	if err != nil {
		panic(err) // the tests load every shipped profile
	}
	return p
}
