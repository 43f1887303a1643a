package sweep

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/allocsim/allocsim/hw"
	"github.com/allocsim/allocsim/internal/suggest"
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
