//go:build linux

package installtest

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
)

var (
	fenced = regexp.MustCompile("(?s)```(sh|text)\n(.*?)```")
	link   = regexp.MustCompile(`(?:\]\(|src=")([^)"#:]*)(?:#([^)]+))?[)"]`)
	// A heading's anchor is the heading in lower case, without these and with dashes for spaces.
	notInAnchors = regexp.MustCompile(`[^\w \n#-]`)
)

// TestTheReadmesCommandsPrintWhatItShows runs each block of commands in a folder that mirrors the
// repository, and looks in their output for each line of the block of text that follows.
func TestTheReadmesCommandsPrintWhatItShows(t *testing.T) {
	skipIfShort(t)
	readme, err := os.ReadFile(testenv.Root("README.md"))
	require.NoError(t, err)
	mirror, bin := t.TempDir(), t.TempDir()
	require.NoError(t, os.Symlink(testenv.Root("scenarios"), filepath.Join(mirror, "scenarios")))
	t.Setenv("GOBIN", bin)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))

	var output string
	for _, block := range fenced.FindAllStringSubmatch(string(readme), -1) {
		for line := range strings.Lines(block[2]) {
			switch line = strings.TrimSuffix(line, "\n"); {
			case line == "...", line == "go test ./...": // this is that
			case block[1] == "text":
				assert.Contains(t, output, line)
			case strings.HasPrefix(line, "go run"):
				output += run(t, testenv.Root(), "sh", "-c", line+" --out "+filepath.Join(mirror, "quickstart"))
			case strings.HasPrefix(line, "go "):
				run(t, testenv.Root(), "sh", "-c", line)
			default:
				output += run(t, mirror, "sh", "-c", line)
			}
		}
	}
	assert.FileExists(t, filepath.Join(mirror, "quickstart", "report.html"))
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages, err := fs.Glob(os.DirFS(testenv.Root()), "docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "README.md") {
		text, err := os.ReadFile(testenv.Root(page))
		require.NoError(t, err)
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			file, anchor := cmp.Or(match[1], filepath.Base(page)), match[2]
			target := testenv.Root(filepath.Dir(page), file)
			if _, err := os.Stat(target); assert.NoError(t, err, page) && anchor != "" {
				linked, err := os.ReadFile(target)
				require.NoError(t, err)
				anchors := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(string(linked)), ""), " ", "-")
				assert.True(t, strings.Contains(anchors, "#-"+anchor+"\n"), "%s links to %s#%s", page, file, anchor)
			}
		}
	}
}
