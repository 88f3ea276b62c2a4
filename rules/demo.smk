# The demo's input, which is simulated.

if project.settings["demo"]:

    rule simulate_demo:
        input:
            stamp=check_stamp("simulate_demo"),
        output:
            sizes="demo/genome.sizes",
            genes="demo/genes.gtf",
            cells="demo/cells.tsv",
            fasta="demo/genome.fa",
            fragments="demo/donor_1.fragments.tsv.gz",
            paired_fragments="demo/donor_2.fragments.tsv.gz",
            expression="demo/donor_2.expression.h5",
        log:
            "<logs>/simulate_demo.log",
        conda:
            "../envs/environment.yaml"
        threads: 1
        resources:
            mem_mb=1500,
            runtime=10,
        params:
            settings={},
            context=get_context("demo/simulate_demo.py"),
        script:
            "../scripts/demo/simulate_demo.py"

    rule simulate_demo_methylation:
        input:
            sizes="demo/genome.sizes",
            fasta="demo/genome.fa",
            genes=GENES,
            stamp=check_stamp("simulate_demo_methylation"),
        output:
            calls=directory("demo/plate_1"),
        log:
            "<logs>/simulate_demo_methylation.log",
        conda:
            "../envs/environment.yaml"
        threads: 1
        resources:
            mem_mb=1000,
            runtime=10,
        params:
            settings={},
            context=get_context("demo/simulate_demo_methylation.py"),
        script:
            "../scripts/demo/simulate_demo_methylation.py"
