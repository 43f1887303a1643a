package sweep

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/parse"
	"github.com/allocsim/allocsim/internal/suggest"
	"github.com/allocsim/allocsim/sim"
	"github.com/allocsim/allocsim/units"
)

// Hardware is a profile, with the file that it came from unless it is shipped.
type Hardware struct {
	Profile *hw.Profile
	Path    string
}

func (h Hardware) hasSRAM() bool { return h.Profile != nil && h.Profile.SRAM != nil }

var shippedNames = sync.OnceValue(func() (names []string) {
	for _, profile := range hw.List() {
		names = append(names, profile.Name)
	}
	return names
})

// IsShipped reports whether a name is that of a shipped profile, and so not a file's.
func IsShipped(name string) bool { return slices.Contains(shippedNames(), strings.ToLower(name)) }

// LoadShipped loads a shipped profile, whatever files lie in the working folder.
func LoadShipped(name string) (Hardware, error) {
	if !IsShipped(name) {
		return Hardware{}, fmt.Errorf("%q is neither a shipped profile nor a file: %s", name, suggest.Hint(name, shippedNames()))
	}
	return LoadHardware(name)
}

// LoadHardware loads a shipped profile or a file.
func LoadHardware(nameOrPath string) (Hardware, error) {
	profile, err := hw.Load(nameOrPath)
	if err != nil || IsShipped(nameOrPath) {
		return Hardware{Profile: profile}, err
	}
	return Hardware{Profile: profile, Path: nameOrPath}, nil
}

const noLimit = "none"

// SpillNames are the rules that ParseSpill accepts.
var SpillNames = []string{
	string(sim.SpillLRU), string(sim.SpillFIFO), string(sim.SpillLargest), string(sim.SpillDRAM), string(sim.SpillNone),
}

// ParseLimit reads a size above 0, or "none", from a flag or a scenario alike.
func ParseLimit(text string) (units.Bytes, error) {
	if strings.EqualFold(text, noLimit) {
		return sim.NoLimit, nil
	}
	size, err := parse.Size(text)
	if err != nil {
		return 0, fmt.Errorf("%w (%q lifts the limit)", err, noLimit)
	}
	return size, nil
}

// FormatLimit is the inverse of ParseLimit.
func FormatLimit(limit units.Bytes) string {
	if limit == sim.NoLimit {
		return noLimit
	}
	return limit.Exact()
}

// ParseSpill reads one of SpillNames.
func ParseSpill(text string) (sim.Spill, error) {
	if !slices.Contains(SpillNames, text) {
		return "", fmt.Errorf("unknown rule %q: %s", text, suggest.Hint(text, SpillNames))
	}
	return sim.Spill(text), nil
}
