package xplane

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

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
