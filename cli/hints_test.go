package cli

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allocsim/allocsim/cli/internal/console"
	"github.com/allocsim/allocsim/internal/hint"
	"github.com/allocsim/allocsim/internal/testenv"
)

// hasFlag reports whether some command has the flag, which is written with its dashes.
func hasFlag(root *cobra.Command, flag string) bool {
	return slices.ContainsFunc(root.Commands(), func(cmd *cobra.Command) bool {
		return cmd.Flags().Lookup(strings.TrimPrefix(flag, "--")) != nil
	})
}

func TestEveryOptionOfTheLibraryIsShownAsAFlag(t *testing.T) {
	source, err := os.ReadFile(testenv.Root("internal", "hint", "hint.go"))
	require.NoError(t, err)
	options := regexp.MustCompile(`Option = "(.*)"`).FindAllStringSubmatch(string(source), -1)
	require.NotEmpty(t, options)
	root := rootCommand(console.New(io.Discard, io.Discard))
	for _, option := range options {
		assert.True(t, hasFlag(root, console.WithFlags(hint.Errorf("%s", hint.Option(option[1])))), option[1])
	}
}

// The only text of the library that may name a flag is what is stored with results, and so is read
// by users of the command: the warnings of a trace or a run, a report, and the line that reruns a folder.
func TestNoMessageOfTheLibraryNamesAFlag(t *testing.T) {
	exempt := []string{"cli", "cmd", "tools", "examples", "report"}
	stored := regexp.MustCompile(`^(.*\.)?([Ww]arnf?\(|Warnings = |rerun = )`)
	flagLike := regexp.MustCompile(`--[a-z][a-z-]*`)
	root, files := rootCommand(console.New(io.Discard, io.Discard)), token.NewFileSet()
	checked := 0
	require.NoError(t, fs.WalkDir(os.DirFS(testenv.Root()), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains(exempt, path) || entry.Name() == "testdata" || len(path) > 1 && path[0] == '.'):
			return fs.SkipDir
		case filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := os.ReadFile(testenv.Root(path))
		require.NoError(t, err)
		file, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
		require.NoError(t, err)
		checked++
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.CallExpr, *ast.AssignStmt, *ast.ValueSpec:
				start, _, _ := strings.Cut(string(source[node.Pos()-file.FileStart:node.End()-file.FileStart]), `"`)
				return !stored.MatchString(start)
			case *ast.BasicLit:
				for _, flag := range flagLike.FindAllString(node.Value, -1) {
					assert.False(t, hasFlag(root, flag), "%v names %s: use package hint", files.Position(node.Pos()), flag)
				}
			}
			return true
		})
		return nil
	}))
	assert.Greater(t, checked, 100)
}
