// Package report presents results: as a table for the terminal, and as the plots, report.html and
// report.md of a result folder. It works from stored rows alone, and replays nothing.
package report

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/allocsim/allocsim/internal/plaintext"
	"github.com/allocsim/allocsim/internal/safefile"
	"github.com/allocsim/allocsim/internal/study"
	"github.com/allocsim/allocsim/plots"
	"github.com/allocsim/allocsim/sim/result"
)

// Options say how results are presented.
type Options struct {
	// Baseline is the SPEC, as the rows spell it, of the policy that the others are set against. If it
	// is empty: the one that a folder was run with, else the recorded allocator.
	Baseline string
}

// Write is [Options.Write] with the defaults.
func Write(dir string) error { return Options{}.Write(dir) }

// Write makes the summary, the plots and the reports of a result folder from its tables alone.
// It removes the plots of an earlier result that it does not draw again, and nothing else.
func (o Options) Write(dir string) error {
	folder, err := result.Read(dir)
	if err != nil {
		return err
	}
	if rows := result.KVRows(folder.Runs); len(rows) > 0 {
		return o.writeKV(dir, folder, study.KVCases(rows))
	}
	if err := study.CheckBaseline(o.Baseline, study.Map(folder.Runs, func(r result.Run) string { return r.Spec })); err != nil {
		return err
	}
	folder.About.Baseline = cmp.Or(o.Baseline, folder.About.Baseline)
	s := study.Of(folder)
	if err := folder.WriteSummary(s.Summary().Rows()); err != nil {
		return err
	}
	figures, omitted, err := plots.Figures(folder)
	if err != nil {
		return err
	}
	pictures, err := writePlots(filepath.Join(dir, "plots"), figures)
	if err != nil {
		return err
	}
	if err := safefile.WriteBytes(filepath.Join(dir, "report.md"), markdown(folder.About, s)); err != nil {
		return err
	}
	return safefile.Write(filepath.Join(dir, "report.html"), newDocument(folder.About, s, pictures, omitted).write)
}

func title(about result.About, s *study.Study) string {
	switch {
	case about.Title != "":
		return oneLine(about.Title)
	case study.Distinct(s.Runs, func(r *study.Row) study.Level { return r.Settings[study.Trace] }) == 1:
		return "Allocator policies on " + s.Runs[0].Settings[study.Trace].Text
	}
	return "Allocator policies compared"
}

func oneLine(text string) string { return plaintext.Line(strings.Join(strings.Fields(text), " ")) }

// picture is a figure that has been drawn.
type picture struct {
	plots.Figure
	svg []byte
}

// writePlots draws the figures concurrently, as PNG and SVG.
func writePlots(dir string, figures []plots.Figure) ([]picture, error) {
	pictures := make([]picture, len(figures))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0) + 1) // one more, to draw while another waits for the disk
	for i, figure := range figures {
		group.Go(func() (err error) {
			pictures[i], err = writePlot(dir, figure)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return pictures, removeStale(dir, figures)
}

func writePlot(dir string, figure plots.Figure) (picture, error) {
	var png, svg bytes.Buffer
	if err := cmp.Or(figure.WritePNG(&png), figure.WriteSVG(&svg)); err != nil {
		return picture{}, err
	}
	path := filepath.Join(dir, figure.Name)
	return picture{figure, svg.Bytes()}, cmp.Or(
		safefile.WriteBytes(path+".png", signPNG(png.Bytes(), figure.Name+".png")),
		safefile.WriteBytes(path+".svg", signSVG(svg.Bytes(), figure.Name+".svg")),
	)
}

// signature is put near the start of each plot, to tell it from the user's own files. As it holds
// the file's name, a copy that the user has renamed is theirs too.
func signature(name string) string { return "drawn by allocsim as " + name + ";" }

const signatureWithin = 256

func signSVG(svg []byte, name string) []byte {
	declaration, body, _ := bytes.Cut(svg, []byte("\n"))
	return slices.Concat(declaration, []byte("\n<!-- "+signature(name)+" -->\n"), body)
}

func signPNG(png []byte, name string) []byte {
	const headerEnd = 33 // the magic number and the IHDR chunk
	body := []byte("tEXtComment\x00" + signature(name))
	length := binary.BigEndian.AppendUint32(nil, uint32(len(body)-len("tEXt")))
	return slices.Concat(png[:headerEnd], length, binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)), png[headerEnd:])
}

func removeStale(dir string, current []plots.Figure) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		stem, path := strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name())), filepath.Join(dir, entry.Name())
		drawn := slices.ContainsFunc(current, func(f plots.Figure) bool { return f.Name == stem })
		if !drawn && entry.Type().IsRegular() && isSigned(path) {
			err = cmp.Or(err, os.Remove(path))
		}
	}
	return err
}

func isSigned(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, signatureWithin))
	return bytes.Contains(head, []byte(signature(filepath.Base(path))))
}
