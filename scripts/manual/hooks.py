"""What MkDocs calls: adds the generated pages, and the repository's files that pages link to."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from scripts.manual import links, reference


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, text in reference.pages().items():
        files.append(File.generated(config, f"reference/{name}", content=text))

    style = str(Path(__file__).with_name("style.css"))
    files.append(File.generated(config, "style.css", abs_src_path=style))

    root = Path(config.config_file_path).parent
    waiting = [(file, Path("docs", file.src_uri)) for file in files.documentation_pages()]
    while waiting:
        page, path = waiting.pop()
        page.content_string, targets = links.relinked(page.content_string, path, root)
        for target in targets:
            place = links.in_site(target)
            if files.get_file_from_path(place):
                continue
            file = File.generated(config, place, content=links.content(target, root))
            files.append(file)
            if target.suffix == ".md":
                waiting.append((file, target))
    return files
