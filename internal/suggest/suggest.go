// Package suggest words the help that follows a mistyped name.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Closest returns the known name that typed most likely meant.
func Closest(typed string, known []string) (string, bool) {
	typed = strings.ToLower(typed)
	best, bestDistance := "", len(typed)/3+2
	for _, name := range known {
		lower := strings.ToLower(name)
		distance := levenshtein.ComputeDistance(typed, lower)
		if len(typed) >= 4 && strings.Contains(lower, typed) {
			distance = min(distance, 2)
		}
		// A family's name, such as "a100", means a member of it rather than a look-alike.
		if strings.HasPrefix(lower, typed+"-") {
			distance = 0
		}
		if distance < bestDistance && distance < len(lower) {
			best, bestDistance = name, distance
		}
	}
	return best, best != ""
}

// Hint returns `did you mean "x"?`, or the list of known names when none is close.
func Hint(typed string, known []string) string {
	if name, ok := Closest(typed, known); ok {
		return fmt.Sprintf("did you mean %q?", name)
	}
	if len(known) == 0 {
		return "there are none"
	}
	return "choose from " + strings.Join(known, ", ")
}
