"""The rows that the suites cluster. Each loader returns rows and their number of clusters."""

import numpy as np
import pytest
from scipy import sparse
from settings import DATA, SCALE
from sklearn import datasets
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

from softmeans.benchmark.workloads import noise

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def data_file(name):
    if not (DATA / name).is_file():
        pytest.skip(f"{name} is not in {DATA}; set SOFTMEANS_BENCH_DATA")
    return DATA / name


def scan(name):
    return np.asarray(
        pytest.importorskip("nibabel").load(data_file(f"mni152_{name}.nii.gz")).dataobj
    )


def network_traffic():
    """NSL-KDD's varying columns, z-scored, and resampled with a little noise."""
    table = pytest.importorskip("pandas").read_csv(data_file("nsl_kdd_10k.csv.gz"))
    rows = table.select_dtypes("number").to_numpy(float)
    rows = rows[:, rows.std(axis=0) > 0]
    rng = np.random.default_rng(0)
    rows = rng.choice((rows - rows.mean(axis=0)) / rows.std(axis=0), 250_000)
    return rows + rng.normal(scale=0.01, size=rows.shape)


def embeddings(model, tensor):
    """A model's table of embeddings, which is downloaded once into Hugging Face's cache."""
    path = pytest.importorskip("huggingface_hub").hf_hub_download(model, "model.safetensors")
    with pytest.importorskip("safetensors").safe_open(path, "numpy") as weights:
        return weights.get_tensor(tensor)


def words():
    return embeddings(MULTILINGUAL, "embeddings.word_embeddings.weight")


def patches():
    photo = datasets.load_sample_image("china.jpg")
    return extract_patches_2d(photo, (6, 6), max_patches=200_000, random_state=0).reshape(-1, 108)


def mixture(n=150_000, d=256, c=500):
    """Unit Gaussians whose sizes fall as 1 / rank, so that a poor start misses the small ones."""
    rng, shares = np.random.default_rng(1), 1 / np.arange(1, c + 1)
    means = rng.standard_normal((c, d), np.float32)
    return noise(n, d) + means[rng.choice(c, n, p=shares / shares.sum())]


def queries():
    """TF-IDF of CLINC150's queries, which have 150 intents."""
    table = pytest.importorskip("pandas").read_csv(data_file("clinc_text.csv.gz"))
    return TfidfVectorizer().fit_transform(table["text"])


def documents(n=10**6, d=100_000, c=20, length=30):
    """TF-IDF of texts that follow Zipf's law. Each topic ranks a third of its words its own way."""
    n, rng = max(int(n * SCALE), 100 * c), np.random.default_rng(0)
    rankings = np.array([rng.permutation(d) for _ in range(c)], np.int32)
    ranks = (d ** rng.random((n, length), np.float32)).astype(np.int32).clip(1, d) - 1
    own = length // 3
    ranks[:, :own] = rankings[rng.integers(c, size=(n, 1)), ranks[:, :own]]
    starts = np.arange(n + 1, dtype=np.int32) * length
    counts = sparse.csr_matrix((np.ones(ranks.size), ranks.ravel(), starts), (n, d))
    counts.sum_duplicates()
    return TfidfTransformer().fit(counts).transform(counts, copy=False)


def photograph(name):
    return datasets.load_sample_image(f"{name}.jpg").reshape(-1, 3)


def blobs(n, d, c, spread):
    return datasets.make_blobs(n, d, centers=c, cluster_std=spread, random_state=0)[0]


FEW_CLUSTERS = {
    "china": lambda: (photograph("china"), 8),
    "flower": lambda: (photograph("flower"), 8),
    "voxels": lambda: ((t1 := scan("t1"))[t1 > 0][:, None], 3),
    "traffic": lambda: (network_traffic(), 5),
    "blobs": lambda: (blobs(300_000, 16, 16, spread=4), 16),
}
MANY_CLUSTERS = {
    "tokens": lambda: (embeddings("distilbert/distilgpt2", "transformer.wte.weight"), 256),
    "patches": lambda: (patches(), 256),
    "words": lambda: (words()[:100_000], 1000),
    "mixture": lambda: (mixture(), 500),
    # Every centre is about as far as any other, so lists of near centres and bounds help least.
    "noise": lambda: (noise(60_000, 128), 512),
}
SPARSE = {"queries": lambda: (queries(), 150), "1M × 100,000": lambda: (documents(), 20)}
TINY = {
    "iris": lambda: (datasets.load_iris().data, 3),
    "wine": lambda: (datasets.load_wine().data, 3),
    "cancer": lambda: (datasets.load_breast_cancer().data, 2),
    "sixty": lambda: (blobs(60, 2, 3, spread=1), 3),
}


def load(name):
    """Return a large set's float32 rows, thinned in a rehearsal, and its C."""
    rows, c = (FEW_CLUSTERS | MANY_CLUSTERS)[name]()
    rows = np.ascontiguousarray(rows[:: round(1 / SCALE)], np.float32)
    return rows, min(c, len(rows) // 40)
