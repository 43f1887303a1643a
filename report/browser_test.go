package report

import (
	"context"
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/internal/testenv"
	"github.com/allocsim/allocsim/sim/result"
)

// seen is what testdata/user.html found on the page.
type seen struct {
	Title, Text, Count                                       string
	Scripts, Images, BrokenImages, OutsideSources            int
	Overflows                                                bool
	Given, Ascending, Descending, Restored, Searched, Ticked []string
}

// browse opens a folder's report.html in Chromium, away from the rest of the folder.
func browse(t *testing.T, folder func() string) (page seen) {
	t.Helper()
	chromium, dir := testenv.Program(t, "chromium"), t.TempDir()
	for _, path := range []string{filepath.Join(folder(), "report.html"), filepath.Join("testdata", "user.html")} {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), data, 0o644))
	}
	// Not t.TempDir: the browser's helper processes may still write there as the test ends.
	profile, err := os.MkdirTemp("", "allocsim-chromium") //nolint:usetesting // see above
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + profile, "--allow-file-access-from-files", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // it does not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, chromium, append(flags, filepath.Join(dir, "user.html"))...).Output()
	require.NoError(t, err)
	match := regexp.MustCompile(`<pre id="seen">(.+)</pre>`).FindSubmatch(dom)
	require.NotNil(t, match, "the page could not be used")
	text, err := url.PathUnescape(string(match[1]))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(text), &page))

	assert.Equal(t, 1, page.Scripts)
	assert.Positive(t, page.Images)
	assert.Zero(t, page.BrokenImages)
	assert.Zero(t, page.OutsideSources)
	assert.False(t, page.Overflows)
	assert.Equal(t, page.Given, page.Restored)
	return page
}

func TestBrowserSortsAndFilters(t *testing.T) {
	page := browse(t, func() string { return written(t, result.About{}, mixedRuns()...) })
	assert.Equal(t, []string{"tlsf:defrag=compact †", "tlsf", "torch *", "mine", "buddy"}, page.Ascending)
	assert.Equal(t, []string{"torch *", "tlsf", "tlsf:defrag=compact †", "buddy", "mine"}, page.Descending)
	assert.Equal(t, []string{"tlsf"}, page.Searched)
	assert.Equal(t, "1 of 5 runs", page.Count)
	assert.Equal(t, []string{"torch *", "tlsf"}, page.Ticked)
}

func TestBrowserShowsNamesAsText(t *testing.T) {
	page := browse(t, func() string { return hostileFolder(t) })
	assert.Equal(t, hostile, page.Title)
	assert.Equal(t, []string{hostile, "b"}, page.Given)
	assert.Contains(t, page.Text, "simulate compare '"+hostile+"'")
}

func TestBrowserWithAThousandRuns(t *testing.T) {
	page := browse(t, func() string { return written(t, result.About{}, thousandRuns()...) })
	assert.Len(t, page.Given, 1000)
	assert.Equal(t, "a:rows=0,columns=0", page.Ascending[0])
	assert.Len(t, page.Ticked, 1000-(10+11+12+13+14))
	for _, part := range []string{"Summary of 5 traces", "103 MiB ± 1.58 MiB", "4 of the 20 cases have figures", "plots/grid-a.svg"} {
		assert.True(t, strings.Contains(page.Text, part), part)
	}
	assert.False(t, strings.Contains(page.Text, "too large for this page"))
}
