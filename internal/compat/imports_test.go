package compat

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// layers are the top-level folders. Each may import only those after it.
var layers = []string{
	"tools", "cmd", "cli", "scenarios", "report", "plots", "analysis", "serving", "live",
	"sim", "policies", "trace", "hw", "internal", "units",
}

// leaves hold plain data and interfaces, which the shared helpers in internal may use too.
var leaves = []string{"trace/model", "sim/result"}

func TestImportsRunOneWay(t *testing.T) {
	layer := func(path string) int {
		folder, _, _ := strings.Cut(path, "/")
		assert.Contains(t, layers, folder)
		return slices.Index(layers, folder)
	}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`) {
		paths := strings.Fields(line)
		from := strings.TrimPrefix(paths[0], module)
		if slices.Contains(paths, "testing") {
			continue // A helper for tests runs the product from above.
		}
		for _, path := range paths[1:] {
			to, ours := strings.CutPrefix(path, module)
			if !ours || strings.HasPrefix(from, "internal/") && slices.Contains(leaves, to) {
				continue
			}
			assert.LessOrEqual(t, layer(from), layer(to), "%s imports %s, which lies above it", from, to)
			assert.False(t, strings.HasPrefix(from, to+"/internal/"), "%s imports %s, which it serves", from, to)
		}
	}
}

func TestSimulateNeedsNoCgo(t *testing.T) {
	const withCgo = `{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}`
	assert.Empty(t, lines(output(t, "go", "list", "-deps", "-f", withCgo, "./cmd/simulate")))
}
