package hw

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/allocsim/allocsim/internal/tomlfile"
)

const formatVersion = 1

// Parse reads a profile from TOML. Errors name the file, whose stem is also the default name.
func Parse(file string, data []byte) (*Profile, error) {
	root, err := tomlfile.Parse(file, data)
	if err != nil {
		return nil, err
	}
	d := &draft{root: root, marks: map[string]mark{}, written: map[string]*tomlfile.Value{}}
	d.Name = strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	d.text = root.Text
	for _, step := range []func() error{d.checkKeys, d.readBase, d.readIdentity, d.borrowCosts, d.readFigures, d.complete} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if fault := d.fault(); fault != nil {
		return nil, d.locate(fault)
	}
	return d.finish(), nil
}

// draft is a profile that is being read.
type draft struct {
	Profile
	root *tomlfile.Value
	base *Profile
	// marks has an entry for each figure that has a value, from whatever source.
	marks map[string]mark
	// written has the figures of this very file.
	written map[string]*tomlfile.Value
}

type mark struct {
	basis  Basis
	source string
}

func (d *draft) checkKeys() error {
	if err := d.root.CheckVersion("hardware profile", formatVersion); err != nil {
		return err
	}
	for _, item := range d.root.Items {
		if homes := sectionsWith(item.Key); homes != "" && !slices.Contains(sections, item.Key) {
			return item.Errorf("this figure belongs under %s", homes)
		}
	}
	if err := d.root.Only(append([]string{"version", "name", "description", "caveat", "devices", "base"}, sections...)...); err != nil {
		return err
	}
	for _, section := range sections {
		var keys []string
		for _, key := range keysOf(section) {
			keys = append(keys, strings.TrimPrefix(key, section+"."))
		}
		if section == "costs" {
			keys = append(keys, "like")
		}
		if entry := d.root.Get(section); entry != nil {
			if err := entry.Only(keys...); err != nil {
				return err
			}
		}
	}
	return nil
}

// sectionsWith names the sections that have a key, or returns "".
func sectionsWith(key string) string {
	var homes []string
	for _, section := range sections {
		if slices.Contains(keysOf(section), section+"."+key) {
			homes = append(homes, "["+section+"]")
		}
	}
	return strings.Join(homes, " or ")
}

// shippedAt loads the shipped profile that a value names.
func shippedAt(v *tomlfile.Value) (*Profile, error) {
	name, err := v.Str()
	if err != nil {
		return nil, err
	}
	p, err := shipped(name)
	if err != nil {
		return nil, v.Errorf("%w", err)
	}
	return p, nil
}

func (d *draft) readBase() (err error) {
	entry := d.root.Get("base")
	if entry == nil {
		return nil
	}
	if d.base, err = shippedAt(entry); err != nil {
		return err
	}
	name, text := d.Name, d.text
	d.Profile = *d.base
	d.Name, d.Description, d.Figures, d.devices, d.text = name, "based on "+d.base.Name, nil, nil, text
	for _, f := range d.base.Figures {
		d.marks[f.Key] = mark{f.Basis, f.Source}
	}
	return nil
}

// line returns a string that is safe to show on one line of a table or a terminal.
func line(v *tomlfile.Value) (string, error) {
	text, err := v.Str()
	if err == nil && strings.ContainsFunc(text, unicode.IsControl) {
		err = v.Errorf("it must be one line of plain text")
	}
	return strings.TrimSpace(text), err
}

func (d *draft) readIdentity() (err error) {
	if entry := d.root.Get("name"); entry != nil {
		if d.Name, err = line(entry); err != nil {
			return err
		}
		if d.Name == "" {
			return entry.Errorf("it is empty")
		}
	}
	if entry := d.root.Get("description"); entry != nil {
		if d.Description, err = line(entry); err != nil {
			return err
		}
	}
	if entry := d.root.Get("caveat"); entry != nil {
		if d.Caveat, err = line(entry); err != nil {
			return err
		}
	}
	for _, entry := range d.root.Get("devices").List() {
		device, err := line(entry)
		if err != nil {
			return err
		}
		d.devices = append(d.devices, device)
	}
	return nil
}

// borrowCosts takes the costs of another device's driver, which makes them assumptions. The cost of
// a copy follows the memory's speed, so it is not borrowed.
func (d *draft) borrowCosts() error {
	entry := d.root.Get("costs").Get("like")
	if entry == nil {
		return nil
	}
	other, err := shippedAt(entry)
	if err != nil {
		return err
	}
	other.Costs.Copy = d.Costs.Copy
	d.Costs = other.Costs
	for _, key := range keysOf("costs") {
		if key != "costs.copy" {
			d.marks[key] = mark{Assumed, "as on " + other.Name}
		}
	}
	return nil
}

func (d *draft) readFigures() error {
	if d.SRAM == nil && d.root.Get("sram") != nil {
		d.SRAM = &SRAM{}
	}
	for _, f := range d.fields() {
		section, key, _ := strings.Cut(f.key, ".")
		entry := d.root.Get(section).Get(key)
		if entry == nil {
			continue
		}
		value, mark, err := unwrap(entry)
		if err != nil {
			return err
		}
		if err := f.value.read(value); err != nil {
			return err
		}
		if err := f.value.check(); err != nil {
			return entry.Errorf("%w", err)
		}
		d.marks[f.key], d.written[f.key] = mark, entry
	}
	return nil
}

// unwrap splits { value = ..., published = "source" }. A bare value is an assumption.
func unwrap(entry *tomlfile.Value) (*tomlfile.Value, mark, error) {
	found := mark{basis: Assumed}
	if entry.Kind != tomlfile.Table {
		return entry, found, nil
	}
	if err := entry.Only("value", string(Measured), string(Published), string(Assumed)); err != nil {
		return nil, found, err
	}
	if entry.Get("value") == nil || len(entry.Items) > 2 {
		return nil, found, entry.Errorf(`write a value and one of measured, published and assumed, as in { value = 256, published = "the manual" }`)
	}
	for _, basis := range bases {
		if note := entry.Get(string(basis)); note != nil {
			source, err := line(note)
			if err != nil {
				return nil, found, err
			}
			if source == "" && basis != Assumed {
				return nil, found, note.Errorf("say where the figure comes from")
			}
			found = mark{basis, source}
		}
	}
	return entry.Get("value"), found, nil
}

// locate blames the first of a fault's figures that the file itself gives.
func (d *draft) locate(fault *figureError) error {
	for _, key := range fault.keys {
		if entry := d.written[key]; entry != nil {
			return entry.Errorf("%w", fault.err)
		}
	}
	return d.root.Errorf("%w", fault)
}

// finish lists the figures and hashes all that can reach a result.
func (d *draft) finish() *Profile {
	p := d.Profile
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %q\n", p.Name, p.devices)
	_, _ = fmt.Fprint(hash, p.Caveat)
	for _, f := range p.fields() {
		if mark, ok := d.marks[f.key]; ok {
			value := f.value.toml()
			p.Figures = append(p.Figures, Figure{Key: f.key, Value: value, Basis: mark.basis, Source: mark.source})
			_, _ = fmt.Fprintln(hash, f.key, value, mark.basis)
		}
	}
	p.Hash = hex.EncodeToString(hash.Sum(nil)[:16])
	return &p
}
