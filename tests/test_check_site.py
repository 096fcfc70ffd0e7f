"""The site check must notice each kind of fault, or a green build means nothing."""

import pytest

from scripts.check_site import problems


def check(site, body):
    (site / "guides").mkdir()
    (site / "guides" / "data.html").write_text('<h2 id="tables"></h2><a href="../">Home</a>')
    (site / "figure.png").touch()
    (site / "index.html").write_text(body)
    return problems(site)


def test_a_sound_site_passes(tmp_path):
    body = r"""
        <a href="guides/data.html#tables">Tables</a> <a href="https://example.org">Elsewhere</a>
        <img src="/figure.png"> From $5 to $10. <pre><code>plt.xlabel(r"$\theta$")</code></pre>
    """
    assert check(tmp_path, body) == []


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ('<pre><span class="co">#| export: true</span></pre>', "directive"),
        ('<a href="guides/data.ipynb">Data</a>', "dead link"),
        ('<a href="guides/data.html#images">Images</a>', "dead anchor"),
        ('<a href="#nowhere">Here</a>', "dead anchor"),
        ('<img src="lost.png">', "missing file"),
        ('<script src="https://example.org/maths.js"></script>', "another host"),
        (r"<p>The mean \theta moves.</p>", "raw TeX"),
        ("<code>x</code> is $x^2 $ here", "raw TeX"),
    ],
)
def test_a_fault_is_reported(tmp_path, body, fault):
    (problem,) = check(tmp_path, body)
    assert problem.startswith("index.html: ")
    assert fault in problem


def test_an_empty_folder_fails(tmp_path):
    assert "no index.html" in problems(tmp_path)[0]
